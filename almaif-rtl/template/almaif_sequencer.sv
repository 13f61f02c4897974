// Connects the DMA engines to one datapath. It unpacks the readers' beats into groups of Lanes items, and
// packs the datapath's output groups into beats for the writers.
//
// Group n always holds the items from n * Lanes on. The datapath must produce one output group for each
// input group, in order. Its input never ends: once the last item has been read, the sequencer keeps
// supplying groups of undefined data, which push the last results out of the pipeline.
//
// Sizes has four bits for each reader and then for each writer. They give the size of that stream's
// elements in bytes, or 0 if this kernel does not use the stream.
//
// Ports:
//   start_i, read_last_i  The first and last item to read. They include the halo around the slice.
//   first_i, last_i       The first and last item of the slice. Only these items are written.
//   inside_o              The lanes of the input group that are not past read_last_i.
//   own_o                 The lanes of the output group that belong to the slice.
//   done_o                The group that holds last_i has left the datapath.
//   hold_i                For simulation: bit 0 stalls the datapath's input, and bit 1 its output.
//   is_used_o, first_beat_o, last_beat_o  For each engine: whether to run, and its range of beats.
//
// Timing: the item numbers must be stable from one cycle before run_i rises, and a low run_i resets the
// sequencer. It can move one group a cycle in each direction. Input passes through without a register,
// while output is registered.
module almaif_sequencer #(
    parameter int DataWidth = 64,
    parameter int Lanes = 2,
    parameter int Readers = 1,
    parameter int Writers = 1,
    parameter logic [(Readers+Writers)*4-1:0] Sizes = 8'h11
) (
    input  logic                              clk_i,
    input  logic                              run_i,
    input  logic [                       1:0] hold_i,
    input  logic [                      31:0] start_i,
    input  logic [                      31:0] first_i,
    input  logic [                      31:0] last_i,
    input  logic [                      31:0] read_last_i,
    output logic                              done_o,
    // The engines.
    output logic [       Readers+Writers-1:0] is_used_o,
    output logic [  (Readers+Writers)*32-1:0] first_beat_o,
    output logic [  (Readers+Writers)*32-1:0] last_beat_o,
    input  logic [               Readers-1:0] read_valid_i,
    output logic [               Readers-1:0] read_ready_o,
    input  logic [     Readers*DataWidth-1:0] read_data_i,
    output logic [               Writers-1:0] write_valid_o,
    input  logic [               Writers-1:0] write_ready_i,
    output logic [     Writers*DataWidth-1:0] write_data_o,
    output logic [   Writers*DataWidth/8-1:0] write_strobe_o,
    // The datapath. Each stream has DataWidth bits, with its group in the lowest of them.
    output logic                              in_valid_o,
    input  logic                              in_ready_i,
    output logic [     Readers*DataWidth-1:0] in_data_o,
    output logic [                 Lanes-1:0] inside_o,
    input  logic                              out_valid_i,
    output logic                              out_ready_o,
    input  logic [     Writers*DataWidth-1:0] out_data_i,
    output logic [                 Lanes-1:0] own_o
);
  localparam int LaneBits = $clog2(Lanes);
  localparam int Bytes = DataWidth / 8;

  logic [31-LaneBits:0] in_group_q, out_group_q;
  logic input_done_q, input_stalled_q, is_last_in, in_handshake;
  logic slice_started_q, is_first_out, is_last_out, in_slice, out_handshake;
  logic unused;

  // A mask of the lanes from lane 0 up to the lane of this item, inclusive.
  function automatic logic [Lanes-1:0] lanes_up_to(input logic [31:0] item);
    lanes_up_to = ~({Lanes{1'b1}} << 1 << (item % Lanes));
  endfunction

  assign unused = ^{out_data_i, read_data_i, start_i};
  assign is_last_in = in_group_q == read_last_i[31:LaneBits];
  // A valid group may not be withdrawn, so hold_i has no effect on one that is already waiting.
  assign in_valid_o = run_i && (input_stalled_q || !hold_i[0])
      && (input_done_q || (read_valid_i | ~is_used_o[Readers-1:0]) == '1);
  assign in_handshake = in_valid_o && in_ready_i;
  assign inside_o = input_done_q ? '0 : is_last_in ? lanes_up_to(read_last_i) : '1;

  assign is_first_out = out_group_q == first_i[31:LaneBits];
  assign is_last_out = out_group_q == last_i[31:LaneBits];
  assign in_slice = is_first_out || slice_started_q;
  assign own_o = {Lanes{in_slice}} & (is_first_out ? ~(lanes_up_to(first_i) >> 1) : '1)
      & (is_last_out ? lanes_up_to(last_i) : '1);
  assign out_ready_o = run_i && !done_o && !hold_i[1] && (write_valid_o & ~write_ready_i) == '0;
  assign out_handshake = out_valid_i && out_ready_o;

  always_ff @(posedge clk_i) begin
    input_stalled_q <= in_valid_o && !in_ready_i;
    if (in_handshake) begin
      in_group_q <= in_group_q + 1'b1;
      if (is_last_in) input_done_q <= 1'b1;
    end
    if (out_handshake) begin
      out_group_q <= out_group_q + 1'b1;
      slice_started_q <= in_slice;
      done_o <= is_last_out;
    end
    if (!run_i) begin
      in_group_q  <= start_i[31:LaneBits];
      out_group_q <= start_i[31:LaneBits];
      {input_done_q, slice_started_q, done_o} <= '0;
    end
  end

  for (genvar stream = 0; stream < Readers + Writers; stream++) begin : g_stream
    localparam logic IsUsed = Sizes[stream*4+:4] != 0;
    localparam int Size = IsUsed ? 32'(Sizes[stream*4+:4]) : Bytes / Lanes;
    localparam int GroupBytes = Lanes * Size;
    // The number of groups in a beat.
    localparam int Groups = Bytes / GroupBytes;

    assign is_used_o[stream] = IsUsed;
    assign first_beat_o[stream*32+:32] = (stream < Readers ? start_i : first_i) >> $clog2(Bytes / Size);
    assign last_beat_o[stream*32+:32] = (stream < Readers ? read_last_i : last_i) >> $clog2(Bytes / Size);

    if (stream < Readers) begin : g_unpack
      logic [DataWidth-1:0] beat;
      logic [31:0] group_in_beat;

      assign beat = read_data_i[stream*DataWidth+:DataWidth];
      assign group_in_beat = 32'(in_group_q) & (Groups - 1);
      assign in_data_o[stream*DataWidth+:DataWidth] =
          DataWidth'(beat[group_in_beat*GroupBytes*8+:GroupBytes*8]);
      assign read_ready_o[stream] = in_handshake && group_in_beat == Groups - 1;
    end else begin : g_pack
      localparam int Writer = stream - Readers;
      logic [DataWidth-1:0] beat_q;
      logic [Bytes-1:0] strobe_q;
      logic [GroupBytes-1:0] strobe;
      logic [31:0] group_in_beat;
      logic is_full_q;

      assign group_in_beat = 32'(out_group_q) & (Groups - 1);
      always_comb for (int i = 0; i < GroupBytes; i++) strobe[i] = own_o[i/Size];
      always_ff @(posedge clk_i) begin
        if (!run_i || (is_full_q && write_ready_i[Writer])) {is_full_q, strobe_q} <= '0;
        if (out_handshake && in_slice && IsUsed) begin
          for (int i = 0; i < Groups; i++) begin
            if (group_in_beat == i) begin
              beat_q[i*GroupBytes*8+:GroupBytes*8] <= out_data_i[Writer*DataWidth+:GroupBytes*8];
              strobe_q[i*GroupBytes+:GroupBytes] <= strobe;
            end
          end
          is_full_q <= is_last_out || group_in_beat == Groups - 1;
        end
      end
      assign write_valid_o[Writer] = is_full_q;
      assign write_data_o[Writer*DataWidth+:DataWidth] = beat_q;
      assign write_strobe_o[Writer*Bytes+:Bytes] = strobe_q;
    end
  end
endmodule
