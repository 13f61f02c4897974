// What passes between a compiled kernel's access ports and the memories that serve them.
//
// A memory is an array of lines. A request touches one line, and carries the lanes of one token whose
// addresses are consecutive there. A memory answers every request, in order, and is never held up by a
// port, since the token already owns the place where its results go.
package almaif_memory_pkg;
  // Not every design uses them all.
  // verilator lint_off UNUSEDPARAM
  localparam int MaxLanes = 32;
  localparam int MaxLineBytes = 64;
  localparam int SlotBits = 9;
  localparam int PortBits = 10;

  localparam logic [1:0] Load = 2'd0;
  localparam logic [1:0] Store = 2'd1;
  localparam logic [1:0] Atomic = 2'd2;
  // Writes a cache's line back, and is answered once board memory has acknowledged it.
  localparam logic [1:0] Flush = 2'd3;

  localparam logic [3:0] AtomicAdd = 4'd0;
  localparam logic [3:0] AtomicAnd = 4'd1;
  localparam logic [3:0] AtomicOr = 4'd2;
  localparam logic [3:0] AtomicXor = 4'd3;
  localparam logic [3:0] AtomicSignedMin = 4'd4;
  localparam logic [3:0] AtomicSignedMax = 4'd5;
  localparam logic [3:0] AtomicUnsignedMin = 4'd6;
  localparam logic [3:0] AtomicUnsignedMax = 4'd7;
  localparam logic [3:0] AtomicExchange = 4'd8;
  localparam logic [3:0] AtomicCompareExchange = 4'd9;

  // A memory returns a request's tag unchanged with the response.
  localparam int TagBits = PortBits + SlotBits + MaxLanes + 1;
  // The 40 is almaif_pkg::AddressWidth, which Yosys cannot read from within a package.
  localparam int RequestBits = 40 + 6 + MaxLineBytes + 8 + TagBits;
  // verilator lint_on UNUSEDPARAM

  typedef struct packed {
    logic [PortBits-1:0] port;
    logic [SlotBits-1:0] slot;
    logic [MaxLanes-1:0] lanes;
    // No more requests follow for this token.
    logic is_last;
  } tag_t;

  typedef struct packed {
    logic [39:0] address;
    // The byte of the line that corresponds to byte 0 of the request's or the response's data.
    logic [5:0] shift;
    // The bytes of the line that are read or written.
    logic [MaxLineBytes-1:0] strobe;
    logic [1:0] kind;
    logic [3:0] atomic;
    // The atomic operation has 64 bits.
    logic is_wide;
    // A cache must not trust its copy of the line, since another cache may have written there.
    logic must_fetch;
    logic [TagBits-1:0] tag;
  } request_t;
endpackage
