# Synthesizes the region on its own.
source vivado.tcl

read_sources
synth_design -mode out_of_context -top almaif_region -part xcu200-fsgd2104-2-e
write_checkpoint -force region.dcp
