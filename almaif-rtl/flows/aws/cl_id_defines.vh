// The PCI device and vendor, and the subsystem's. AWS's build script reads them from this file.
`define CL_SH_ID0 32'hF0A1_1D0F
`define CL_SH_ID1 32'h1D51_FEDC
