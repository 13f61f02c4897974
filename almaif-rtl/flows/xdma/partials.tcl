# Puts the region in each place of the routed shell, and writes a partial bitstream for each.
source vivado.tcl
set shell ../almaif_shell/shell.dcp

open_checkpoint $shell
foreach index {0 1} {
  read_checkpoint -cell "g_region\[$index\].logic_" region.dcp
}
implement
pr_verify -in_memory -additional $shell
foreach index {0 1} {
  write_bitstream -force -cell "g_region\[$index\].logic_" image-$index.bit
}
