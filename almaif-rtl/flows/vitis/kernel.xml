<?xml version="1.0" encoding="UTF-8"?>
<!-- XRT sizes the register window by this range. The argument only ties the port to its banks. -->
<root versionMajor="1" versionMinor="6">
  <kernel name="almaif" language="ip_c" vlnv="almacl:kernel:almaif:1.0" attributes=""
      preferredWorkGroupSizeMultiple="0" workGroupSize="1" interrupt="false" hwControlProtocol="user_managed">
    <ports>
      <port name="s_axi_control" mode="slave" range="@WINDOW_SIZE@" dataWidth="32" portType="addressable" base="0x0"/>
      <port name="m_axi" mode="master" range="0xFFFFFFFFFFFFFFFF" dataWidth="512" portType="addressable" base="0x0"/>
    </ports>
    <args>
      <arg name="memory" addressQualifier="1" id="0" port="m_axi" size="0x8" offset="0x20" type="void*"
          hostOffset="0x0" hostSize="0x8"/>
    </args>
  </kernel>
</root>
