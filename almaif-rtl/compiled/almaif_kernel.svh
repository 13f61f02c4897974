// The signals between almaif_dispatcher and compiled kernels.
`ifndef ALMAIF_KERNEL_SVH
`define ALMAIF_KERNEL_SVH

// The launch. It is set before a kernel runs, and stays. Sizes and ids have dimension x in the low bits,
// and `arguments` is the argument block, of `words` words. `d` is a direction.
`define ALMAIF_LAUNCH_PORTS(d, words) \
  d logic [15:0] launch_dimensions, d logic [3*9-1:0] launch_local_size, d logic [3*32-1:0] launch_grid, \
  d logic [3*32-1:0] launch_group_counts, d logic [3*32-1:0] launch_first_group, d logic launch_is_sliced, \
  d logic [31:0] launch_slice_groups, d logic [(words)*32-1:0] launch_arguments

`define ALMAIF_LAUNCH_WIRES(words) \
  logic [15:0] launch_dimensions; logic [3*9-1:0] launch_local_size; \
  logic [3*32-1:0] launch_grid, launch_group_counts, launch_first_group; logic launch_is_sliced; \
  logic [31:0] launch_slice_groups; logic [(words)*32-1:0] launch_arguments;

// What `n` kernels tell the dispatcher.
//   is_finished  All work-items have retired.
//   is_quiet     The kernel does not run, and board memory has all that it wrote.
//   retires      A token has left the kernel.
//   moves        A token has left the kernel, or begun an iteration of a loop.
//   error        The bus answered with an error, or the slice is outside the launch.
//   bad_read, bad_write  An access at bad_offset of bad_object was out of bounds or misaligned.
`define ALMAIF_STATUS_PORTS(d, n) \
  d logic [(n)-1:0] status_is_finished, d logic [(n)-1:0] status_is_quiet, d logic [(n)-1:0] status_retires, \
  d logic [(n)-1:0] status_moves, d logic [(n)-1:0] status_error, d logic [(n)-1:0] status_bad_read, \
  d logic [(n)-1:0] status_bad_write, d logic [(n)*16-1:0] status_bad_object, \
  d logic [(n)*64-1:0] status_bad_offset

`define ALMAIF_STATUS_WIRES(n) \
  logic [(n)-1:0] status_is_finished, status_is_quiet, status_retires, status_moves, status_error, \
      status_bad_read, status_bad_write; \
  logic [(n)*16-1:0] status_bad_object; logic [(n)*64-1:0] status_bad_offset;

// Connects a kernel to the launch, and to set `i` of the status signals.
`define ALMAIF_KERNEL_AT(i) \
  .launch_dimensions, .launch_local_size, .launch_grid, .launch_group_counts, .launch_first_group, \
  .launch_is_sliced, .launch_slice_groups, .launch_arguments, \
  .status_is_finished(status_is_finished[i]), .status_is_quiet(status_is_quiet[i]), \
  .status_retires(status_retires[i]), .status_moves(status_moves[i]), .status_error(status_error[i]), \
  .status_bad_read(status_bad_read[i]), .status_bad_write(status_bad_write[i]), \
  .status_bad_object(status_bad_object[(i)*16+:16]), .status_bad_offset(status_bad_offset[(i)*64+:64])

`endif
