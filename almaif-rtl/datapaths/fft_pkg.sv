// The kinds of block in an FFT. fft_blocks describes them.
package fft_pkg;
  localparam logic [1:0] Nothing = 2'd0;
  localparam logic [1:0] Whole = 2'd1;
  localparam logic [1:0] FirstPass = 2'd2;
  localparam logic [1:0] SecondPass = 2'd3;
endpackage
