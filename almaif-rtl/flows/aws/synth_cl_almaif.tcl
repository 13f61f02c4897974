# The HDK's build_all.tcl runs this, with its own variables set.
source $HDK_SHELL_DIR/build/scripts/synth_cl_header.tcl

read_verilog -sv [concat [glob $src_post_enc_dir/*_pkg.sv] \
    [lsearch -all -inline -not [glob $src_post_enc_dir/*.sv] *_pkg.sv]]
# These are inside sh_ddr.
foreach ip {cl_ddr4 cl_axi_clock_converter cl_axi_interconnect_64G_ddr} {
  read_ip $HDK_IP_SRC_DIR/$ip/$ip.xci
}
synth_design -mode out_of_context -top cl_almaif -part $DEVICE_TYPE -include_dirs $src_post_enc_dir \
    -verilog_define XSDB_SLV_DIS -keep_equivalent_registers

source $HDK_SHELL_DIR/build/scripts/synth_cl_footer.tcl
