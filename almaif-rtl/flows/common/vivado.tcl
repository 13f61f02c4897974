# What the Vivado flows share.

# Reads the files that files.txt lists, and the headers beside them.
proc read_sources {} {
  set list [open files.txt]
  read_verilog -sv [concat [glob *.svh] [split [string trim [read $list]] "\n"]]
  close $list
}

# Vivado itself would write a bitstream that misses its clock.
proc implement {} {
  opt_design
  place_design
  phys_opt_design
  route_design
  report_timing_summary -file timing.txt
  report_utilization -file area.txt
  foreach kind {-setup -hold} {
    if {[get_property SLACK [get_timing_paths $kind]] < 0} {
      error "the design misses its clock; see timing.txt"
    }
  }
}

# Makes an AXI port of the block design, on the clock port `clk`, and joins it to a pin.
proc expose {name mode pin hertz settings} {
  set port [create_bd_intf_port -mode $mode -vlnv xilinx.com:interface:aximm_rtl:1.0 $name]
  set_property -dict [list CONFIG.FREQ_HZ $hertz {*}$settings] $port
  connect_bd_intf_net $port [get_bd_intf_pins $pin]
}

proc cell {ip name {settings {}}} {
  set cell [create_bd_cell -type ip -vlnv xilinx.com:ip:$ip $name]
  if {[llength $settings] > 0} {
    set_property -dict $settings $cell
  }
}

proc join_pins {args} {
  connect_bd_net {*}[get_bd_pins $args]
}

proc join_buses {from to} {
  connect_bd_intf_net [get_bd_intf_pins $from] [get_bd_intf_pins $to]
}

proc map_at {offset range space segment} {
  assign_bd_address -offset $offset -range $range -target_address_space [get_bd_addr_spaces $space] \
      [get_bd_addr_segs $segment]
}

# Turns the open block design, `platform`, into a module that synth_design builds with the rest.
proc finish_platform {} {
  validate_bd_design
  save_bd_design
  set design [get_files platform.bd]
  set_property synth_checkpoint_mode None $design
  generate_target all $design
}
