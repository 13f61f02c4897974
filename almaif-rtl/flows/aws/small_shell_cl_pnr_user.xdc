# The DDR controller's pins are on the top die. The last register stage before it goes there too.
create_pblock pblock_ddr
resize_pblock pblock_ddr -add {CLOCKREGION_X0Y8:CLOCKREGION_X7Y11}
set_property parent pblock_CL [get_pblocks pblock_ddr]
add_cells_to_pblock pblock_ddr [get_cells {WRAPPER/CL/SH_DDR WRAPPER/CL/ddr_die_stage}]
