# Builds the static shell around a first region: shell.bit for the card, and shell.dcp for the images.
# Usage: -tclargs REGION_CHECKPOINT
source vivado.tcl
set hertz 250000000

create_project -force project project -part xcu200-fsgd2104-2-e
set_property board_part [lindex [get_board_parts -latest_file_version *:au200:*] 0] [current_project]
create_bd_design platform

# There is no legacy interrupt pin, because a request that is held would interrupt the host without end.
# Linux's driver asks for 24 MSI-X vectors, whatever the number of user interrupts, and fails with fewer.
cell xdma pcie {
  CONFIG.PCIE_BOARD_INTERFACE pci_express_x16 CONFIG.SYS_RST_N_BOARD_INTERFACE pcie_perstn
  CONFIG.pl_link_cap_max_link_speed 8.0_GT/s CONFIG.axi_data_width 512_bit
  CONFIG.axilite_master_en true CONFIG.axilite_master_size 4 CONFIG.axilite_master_scale Megabytes
  CONFIG.xdma_rnum_chnl 4 CONFIG.xdma_wnum_chnl 4 CONFIG.xdma_num_usr_irq 2
  CONFIG.mode_selection Advanced CONFIG.pf0_msix_enabled true CONFIG.pf0_interrupt_pin NONE
  CONFIG.pf0_msix_cap_table_size 01F CONFIG.pf0_msix_cap_table_bir BAR_1 CONFIG.pf0_msix_cap_pba_bir BAR_1
  CONFIG.pf0_msix_cap_table_offset 00008000 CONFIG.pf0_msix_cap_pba_offset 00008FE0
}
cell util_ds_buf refclk {
  CONFIG.C_BUF_TYPE IBUFDSGTE CONFIG.DIFF_CLK_IN_BOARD_INTERFACE pcie_refclk CONFIG.USE_BOARD_FLOW true
}
cell ddr4 ddr {
  CONFIG.C0_DDR4_BOARD_INTERFACE ddr4_sdram_c1 CONFIG.C0_CLOCK_BOARD_INTERFACE default_300mhz_clk1
  CONFIG.ADDN_UI_CLKOUT1_FREQ_HZ 100
}
cell proc_sys_reset ddr_reset
cell util_vector_logic inverter {CONFIG.C_OPERATION not CONFIG.C_SIZE 1}
cell axi_hwicap icap {CONFIG.C_WRITE_FIFO_DEPTH 1024}
cell xlconstant one
cell smartconnect data {CONFIG.NUM_SI 2 CONFIG.NUM_MI 1 CONFIG.NUM_CLKS 2}
cell smartconnect registers {CONFIG.NUM_SI 1 CONFIG.NUM_MI 4 CONFIG.NUM_CLKS 2}

foreach {name mode kind pin} {
  pci_express_x16 Master pcie_7x_mgt pcie/pcie_mgt
  pcie_refclk Slave diff_clock refclk/CLK_IN_D
  ddr4_sdram_c1 Master ddr4 ddr/C0_DDR4
  default_300mhz_clk1 Slave diff_clock ddr/C0_SYS_CLK
} {
  set port [create_bd_intf_port -mode $mode -vlnv xilinx.com:interface:${kind}_rtl:1.0 $name]
  connect_bd_intf_net $port [get_bd_intf_pins $pin]
}
set_property CONFIG.FREQ_HZ 100000000 [get_bd_intf_ports pcie_refclk]
set_property CONFIG.FREQ_HZ 300000000 [get_bd_intf_ports default_300mhz_clk1]
join_pins refclk/IBUF_OUT pcie/sys_clk_gt
join_pins refclk/IBUF_DS_ODIV2 pcie/sys_clk
join_pins pcie/axi_aclk data/aclk registers/aclk icap/s_axi_aclk
join_pins pcie/axi_aresetn data/aresetn registers/aresetn icap/s_axi_aresetn inverter/Op1
join_pins inverter/Res ddr/sys_rst
join_pins ddr/c0_ddr4_ui_clk data/aclk1 registers/aclk1 ddr_reset/slowest_sync_clk
join_pins ddr/c0_ddr4_ui_clk_sync_rst ddr_reset/ext_reset_in
join_pins ddr_reset/peripheral_aresetn ddr/c0_ddr4_aresetn
join_pins ddr/addn_ui_clkout1 icap/icap_clk
join_pins one/dout icap/eos_in
connect_bd_net [create_bd_port -dir I -type rst pcie_perstn] [get_bd_pins pcie/sys_rst_n]
connect_bd_net [create_bd_port -dir O -type clk clk] [get_bd_pins pcie/axi_aclk]
connect_bd_net [create_bd_port -dir O -type rst resetn] [get_bd_pins pcie/axi_aresetn]
connect_bd_net [create_bd_port -dir I -from 1 -to 0 irq_request] [get_bd_pins pcie/usr_irq_req]
connect_bd_net [create_bd_port -dir O -from 1 -to 0 irq_ack] [get_bd_pins pcie/usr_irq_ack]

join_buses pcie/M_AXI data/S00_AXI
join_buses data/M00_AXI ddr/C0_DDR4_S_AXI
join_buses pcie/M_AXI_LITE registers/S00_AXI
join_buses registers/M00_AXI icap/S_AXI_LITE
join_buses registers/M01_AXI ddr/C0_DDR4_S_AXI_CTRL
expose fence Master registers/M02_AXI $hertz {CONFIG.PROTOCOL AXI4LITE}
expose host Master registers/M03_AXI $hertz {CONFIG.PROTOCOL AXI4LITE}
expose memory Slave data/S01_AXI $hertz {
  CONFIG.DATA_WIDTH 512 CONFIG.ADDR_WIDTH 40 CONFIG.NUM_READ_OUTSTANDING 32 CONFIG.NUM_WRITE_OUTSTANDING 32
}
set_property CONFIG.ASSOCIATED_BUSIF fence:host:memory [get_bd_ports clk]

map_at 0x000000 64K pcie/M_AXI_LITE icap/S_AXI_LITE/Reg
map_at 0x080000 64K pcie/M_AXI_LITE ddr/C0_DDR4_MEMORY_MAP_CTRL/C0_REG
map_at 0x100000 1M pcie/M_AXI_LITE fence/Reg
map_at 0x200000 2M pcie/M_AXI_LITE host/Reg
foreach space {pcie/M_AXI memory} {
  map_at 0 16G $space ddr/C0_DDR4_MEMORY_MAP/C0_DDR4_ADDRESS_BLOCK
}
finish_platform

read_sources
synth_design -top almaif_xdma_top
# Each region has one of the dies that PCIe and this memory are not on.
foreach {index area} {0 CLOCKREGION_X0Y0:CLOCKREGION_X4Y4 1 CLOCKREGION_X0Y10:CLOCKREGION_X4Y14} {
  set region [get_cells "g_region\[$index\].logic_"]
  set_property HD.RECONFIGURABLE true $region
  set block [create_pblock region_$index]
  add_cells_to_pblock $block $region
  resize_pblock $block -add $area
  set_property SNAPPING_MODE ON $block
  read_checkpoint -cell $region [lindex $argv 0]
}
# These suit the card's flash memory. Compression also shortens each load through HWICAP.
set_property -dict {
  CONFIG_VOLTAGE 1.8 CONFIG_MODE SPIx4 BITSTREAM.GENERAL.COMPRESS TRUE BITSTREAM.CONFIG.UNUSEDPIN Pullup
  BITSTREAM.CONFIG.CONFIGRATE 63.8 BITSTREAM.CONFIG.SPI_BUSWIDTH 4 BITSTREAM.CONFIG.SPI_FALL_EDGE YES
  BITSTREAM.CONFIG.SPI_32BIT_ADDR Yes BITSTREAM.CONFIG.CONFIGFALLBACK Enable
} [current_design]
implement
write_bitstream -force -no_partial_bitfile shell.bit
foreach index {0 1} {
  update_design -cell "g_region\[$index\].logic_" -black_box
}
lock_design -level routing
write_checkpoint -force shell.dcp
