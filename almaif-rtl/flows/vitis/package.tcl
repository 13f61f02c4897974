# Packs the sources as the kernel almaif.xo.
source vivado.tcl

create_project -force project project -part xcu280-fsvh2892-2L-e
read_sources
set_property file_type Verilog [get_files almaif_vitis.v]
set_property top almaif_vitis [current_fileset]
update_compile_order -fileset sources_1
ipx::package_project -root_dir ip -vendor almacl -library kernel -taxonomy /KernelIP -import_files

set core [ipx::current_core]
set_property -dict {name almaif version 1.0 sdx_kernel true sdx_kernel_type rtl} $core
set_property vitis_drc {ctrl_protocol user_managed} $core
set_property ipi_drc {ignore_freq_hz true} $core
foreach bus {s_axi_control m_axi} {
  ipx::associate_bus_interfaces -busif $bus -clock ap_clk $core
}
# The platform sizes its interconnect by these, and would otherwise keep only a few bursts in flight.
foreach name {NUM_READ_OUTSTANDING NUM_WRITE_OUTSTANDING} {
  set parameter [ipx::add_bus_parameter $name [ipx::get_bus_interfaces m_axi -of_objects $core]]
  set_property -dict {value 32 value_source constant} $parameter
}
set_property range @WINDOW_SIZE@ [ipx::get_address_blocks -of_objects [ipx::get_memory_maps -of_objects $core]]
ipx::create_xgui_files $core
ipx::update_checksums $core
ipx::save_core $core
package_xo -force -xo_path almaif.xo -kernel_name almaif -ip_directory ip -kernel_xml kernel.xml
