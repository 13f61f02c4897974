# Builds image.bit. Linux has set the processor up, so only its ports into the fabric matter here.
# Usage: -tclargs CLOCK_MHZ
source vivado.tcl
set megahertz [lindex $argv 0]

create_project -force project project -part xc7z020clg400-1
create_bd_design platform

cell processing_system7 processor [list \
    CONFIG.PCW_CRYSTAL_PERIPHERAL_FREQMHZ 50 CONFIG.PCW_FPGA0_PERIPHERAL_FREQMHZ $megahertz \
    CONFIG.PCW_USE_S_AXI_HP0 1 CONFIG.PCW_S_AXI_HP0_DATA_WIDTH 64 \
    CONFIG.PCW_USE_FABRIC_INTERRUPT 1 CONFIG.PCW_IRQ_F2P_INTR 1 CONFIG.PCW_IRQ_F2P_MODE DIRECT]
# The processor's dividers give only some rates, and each port must state the one that results.
set hertz [get_property CONFIG.FREQ_HZ [get_bd_pins processor/FCLK_CLK0]]
cell proc_sys_reset reset
cell smartconnect registers {CONFIG.NUM_SI 1}
cell smartconnect data {CONFIG.NUM_SI 1}

join_pins processor/FCLK_CLK0 processor/M_AXI_GP0_ACLK processor/S_AXI_HP0_ACLK reset/slowest_sync_clk \
    registers/aclk data/aclk
join_pins processor/FCLK_RESET0_N reset/ext_reset_in
join_pins reset/peripheral_aresetn registers/aresetn data/aresetn
connect_bd_net [create_bd_port -dir O -type clk clk] [get_bd_pins processor/FCLK_CLK0]
connect_bd_net [create_bd_port -dir O -type rst resetn] [get_bd_pins reset/peripheral_aresetn]
set interrupt [create_bd_port -dir I -from 1 -to 0 -type intr interrupt]
set_property CONFIG.PortWidth 2 $interrupt
connect_bd_net $interrupt [get_bd_pins processor/IRQ_F2P]

join_buses processor/M_AXI_GP0 registers/S00_AXI
join_buses data/M00_AXI processor/S_AXI_HP0
expose host Master registers/M00_AXI $hertz {CONFIG.PROTOCOL AXI4LITE}
expose memory Slave data/S00_AXI $hertz {
  CONFIG.DATA_WIDTH 64 CONFIG.ADDR_WIDTH 40 CONFIG.NUM_READ_OUTSTANDING 8 CONFIG.NUM_WRITE_OUTSTANDING 8
}
set_property CONFIG.ASSOCIATED_BUSIF host:memory [get_bd_ports clk]

map_at 0x40000000 1M processor/Data host/Reg
map_at 0 512M memory processor/S_AXI_HP0/HP0_DDR_LOWOCM
finish_platform

read_sources
synth_design -top almaif_pynq_top
implement
write_bitstream -force image.bit
