// Moves a launch's data between memory and the datapaths. It has a reader for each input stream, a writer
// for each output stream and a word port for random access, which all share one AXI4 port (m_*). All the
// kernels share those engines, but each has its own sequencer.
//
// Parameters:
//   DataWidth         The width of the bus in bits.
//   Readers, Writers  The largest number of input streams, and of output streams, that any kernel has.
//   Lanes             Eight bits for each kernel: the number of items in its groups.
//   Sizes             For each kernel, the Sizes parameter of its almaif_sequencer.
//
// Ports:
//   kernel_i  One bit for each kernel, of which one is set.
//   run_i     High for the duration of the launch. Lowering it early aborts the launch.
//   bases_i   The address of each stream's buffer: first the readers', then the writers'.
//   done_o    The datapath has produced the launch's last group.
//   idle_o    No transaction is outstanding and, while run_i is high, all the output has been written.
//   error_o   High in each cycle in which the bus gives an error response.
//   word_*, reply_*  See almaif_word_port.
//   The item numbers, hold_i and the datapaths' streams are those of almaif_sequencer. The streams are
//   packed by kernel, with each kernel's lane masks in the low bits of 64.
//
// Timing: the inputs that describe the launch must be stable from one cycle before run_i rises. The launch
// is complete when done_o and idle_o are both high.
`include "almaif_axi.svh"

module almaif_dma #(
    parameter int DataWidth = 64,
    parameter int Kernels = 1,
    parameter int Readers = 1,
    parameter int Writers = 1,
    parameter logic [Kernels*8-1:0] Lanes = 8'd2,
    parameter logic [Kernels*(Readers+Writers)*4-1:0] Sizes = 8'h11
) (
    input  logic                                                  clk_i,
    input  logic                                                  rst_i,
    input  logic [                                           1:0] hold_i,
    // The launch.
    input  logic [                                   Kernels-1:0] kernel_i,
    input  logic                                                  run_i,
    input  logic [(Readers+Writers)*almaif_pkg::AddressWidth-1:0] bases_i,
    input  logic [                                          31:0] start_i,
    input  logic [                                          31:0] first_i,
    input  logic [                                          31:0] last_i,
    input  logic [                                          31:0] read_last_i,
    output logic                                                  done_o,
    output logic                                                  idle_o,
    output logic                                                  error_o,
    // The word port.
    input  logic                                                  word_valid_i,
    output logic                                                  word_ready_o,
    input  logic [                  almaif_pkg::AddressWidth-1:0] word_address_i,
    input  logic [                                           3:0] word_strobe_i,
    input  logic [                                          31:0] word_data_i,
    output logic                                                  reply_valid_o,
    output logic [                                          31:0] reply_data_o,
    // The datapaths.
    output logic [                                   Kernels-1:0] in_valid_o,
    input  logic [                                   Kernels-1:0] in_ready_i,
    output logic [                 Kernels*Readers*DataWidth-1:0] in_data_o,
    output logic [                                Kernels*64-1:0] inside_o,
    input  logic [                                   Kernels-1:0] out_valid_i,
    output logic [                                   Kernels-1:0] out_ready_o,
    input  logic [                 Kernels*Writers*DataWidth-1:0] out_data_i,
    output logic [                                Kernels*64-1:0] own_o,
    `ALMAIF_MANAGER(m, DataWidth)
);
  localparam int Streams = Readers + Writers;
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam int Bytes = DataWidth / 8;
  // The size of all the signals from a sequencer to the engines. They are packed into one vector, so
  // that one multiplexer can select the running kernel's.
  localparam int ControlBits = Writers * (DataWidth + Bytes + 1) + Streams * 65 + Readers + 1;

  logic [Kernels*ControlBits-1:0] kernel_controls;
  logic [ControlBits-1:0] selected_controls;
  logic [Streams-1:0] is_used, engine_idle;
  logic [Streams:0] errors;
  logic [Streams*32-1:0] first_beat, last_beat;
  logic [Readers-1:0] read_valid, read_ready;
  logic [Readers*DataWidth-1:0] read_data;
  logic [Writers-1:0] write_valid, write_ready;
  logic [Writers*DataWidth-1:0] write_data;
  logic [Writers*Bytes-1:0] write_strobe;
  `ALMAIF_READ_WIRES(reads, Readers + 1, Readers + 1, 1, DataWidth)
  `ALMAIF_WRITE_WIRES(writes, Writers + 1, Writers + 1, 1, DataWidth)

  for (genvar k = 0; k < Kernels; k++) begin : g_kernel
    localparam int KernelLanes = 32'(Lanes[k*8+:8]);
    logic [KernelLanes-1:0] is_inside, is_own;
    logic [Streams-1:0] stream_used;
    logic [Streams*32-1:0] first_beats, last_beats;
    logic [Readers-1:0] reader_ready;
    logic [Writers-1:0] writer_valid;
    logic [Writers*DataWidth-1:0] writer_data;
    logic [Writers*Bytes-1:0] writer_strobes;
    logic done;

    almaif_sequencer #(
        .DataWidth(DataWidth), .Lanes(KernelLanes), .Readers(Readers), .Writers(Writers),
        .Sizes(Sizes[k*Streams*4+:Streams*4])
    ) sequencer (
        .clk_i, .run_i(run_i && kernel_i[k]), .hold_i, .start_i, .first_i, .last_i, .read_last_i,
        .done_o(done), .is_used_o(stream_used), .first_beat_o(first_beats), .last_beat_o(last_beats),
        .read_valid_i(read_valid), .read_ready_o(reader_ready), .read_data_i(read_data),
        .write_valid_o(writer_valid), .write_ready_i(write_ready),
        .write_data_o(writer_data), .write_strobe_o(writer_strobes),
        .in_valid_o(in_valid_o[k]), .in_ready_i(in_ready_i[k]),
        .in_data_o(in_data_o[k*Readers*DataWidth+:Readers*DataWidth]), .inside_o(is_inside),
        .out_valid_i(out_valid_i[k]), .out_ready_o(out_ready_o[k]),
        .out_data_i(out_data_i[k*Writers*DataWidth+:Writers*DataWidth]), .own_o(is_own)
    );
    assign inside_o[k*64+:64] = 64'(is_inside);
    assign own_o[k*64+:64] = 64'(is_own);
    assign kernel_controls[k*ControlBits+:ControlBits] = {
      done, stream_used, reader_ready, writer_valid, writer_strobes, first_beats, last_beats, writer_data
    };
  end

  always_comb begin
    selected_controls = kernel_controls[ControlBits-1:0];
    for (int k = 1; k < Kernels; k++) begin
      if (kernel_i[k]) selected_controls = kernel_controls[k*ControlBits+:ControlBits];
    end
  end
  assign {
    done_o, is_used, read_ready, write_valid, write_strobe, first_beat, last_beat, write_data
  } = selected_controls;
  assign idle_o = engine_idle == '1 && word_ready_o;
  assign error_o = errors != '0;

  for (genvar i = 0; i < Readers; i++) begin : g_reader
    almaif_reader #(.DataWidth(DataWidth)) reader (
        .clk_i, .rst_i, .run_i(run_i && is_used[i] && !done_o),
        .base_i(bases_i[i*AddressWidth+:AddressWidth]),
        .first_i(first_beat[i*32+:32]), .last_i(last_beat[i*32+:32]),
        .valid_o(read_valid[i]), .ready_i(read_ready[i]), .data_o(read_data[i*DataWidth+:DataWidth]),
        .idle_o(engine_idle[i]), .error_o(errors[i]), `ALMAIF_READ_AT(m, reads, i, 0, DataWidth)
    );
  end

  for (genvar i = 0; i < Writers; i++) begin : g_writer
    localparam int Stream = Readers + i;
    almaif_writer #(.DataWidth(DataWidth)) writer (
        .clk_i, .rst_i, .run_i(run_i && is_used[Stream]),
        .base_i(bases_i[Stream*AddressWidth+:AddressWidth]),
        .first_i(first_beat[Stream*32+:32]), .last_i(last_beat[Stream*32+:32]),
        .valid_i(write_valid[i]), .ready_o(write_ready[i]), .data_i(write_data[i*DataWidth+:DataWidth]),
        .strobe_i(write_strobe[i*Bytes+:Bytes]), .idle_o(engine_idle[Stream]), .error_o(errors[Stream]),
        `ALMAIF_WRITE_AT(m, writes, i, 0, DataWidth)
    );
  end

  almaif_word_port #(.DataWidth(DataWidth)) word_port (
      .clk_i, .rst_i, .valid_i(word_valid_i), .ready_o(word_ready_o), .address_i(word_address_i),
      .strobe_i(word_strobe_i), .data_i(word_data_i), .reply_valid_o, .reply_data_o,
      .error_o(errors[Streams]),
      `ALMAIF_READ_AT(m, reads, Readers, 0, DataWidth), `ALMAIF_WRITE_AT(m, writes, Writers, 0, DataWidth)
  );
  almaif_read_mux #(.Ports(Readers + 1), .DataWidth(DataWidth)) read_mux (
      .clk_i, .rst_i, `ALMAIF_READ(s, reads), `ALMAIF_READ(m, m)
  );
  almaif_write_mux #(.Ports(Writers + 1), .DataWidth(DataWidth)) write_mux (
      .clk_i, .rst_i, `ALMAIF_WRITE(s, writes), `ALMAIF_WRITE(m, m)
  );
endmodule
