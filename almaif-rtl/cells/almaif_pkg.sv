// Written by crates/hwgen/src/packages.rs. Do not edit.
package almaif_pkg;
  // Not every design uses them all.
  // verilator lint_off UNUSEDPARAM
  localparam int AddressWidth = 'h28;
  localparam int WindowBits = 'h14;
  localparam int LocalStart = 'h8000;
  localparam int ControlSize = 'h400;
  localparam int Version = 'h3;
  localparam int RegStatus = 'h0;
  localparam int RegCycles = 'h8;
  localparam int RegCommand = 'h200;
  localparam int RegVersion = 'h308;
  localparam int RegCores = 'h30C;
  localparam int RegControlSize = 'h310;
  localparam int RegQueueSize = 'h320;
  localparam int RegQueueStart = 'h328;
  localparam int RegDataSize = 'h330;
  localparam int RegDataStart = 'h338;
  localparam int RegFeatures = 'h340;
  localparam int RegPointerSize = 'h348;
  localparam int RegImage = 'h350;
  localparam int RegProgress = 'h360;
  localparam int GuardStart = 'h1000;
  localparam int GuardMagic = 'h31445247;
  localparam int GuardWritable = 'h8;
  localparam int GuardAllowed = 'hC;
  localparam int GuardRanges = 'h40;
  localparam int GuardRangeCount = 'hC;
  localparam int CommandReset = 'h1;
  localparam int CommandRun = 'h2;
  localparam int CommandPause = 'h4;
  localparam int FeatureBusMaster = 'h1;
  localparam int FeaturesHigh = 'h7;
  localparam int PacketSize = 'h40;
  localparam int PacketSignals = 'h8;
  localparam int PacketSignalsEnd = 'h30;
  localparam int PacketGrid = 'hC;
  localparam int PacketKernel = 'h20;
  localparam int PacketArguments = 'h28;
  localparam int PacketSlice = 'h30;
  localparam int PacketRecord = 'h38;
  localparam int QueueReadIndex = 'h30;
  localparam int HeaderInvalid = 'h1;
  localparam int HeaderDispatch = 'h4;
  localparam int HeaderBarrier = 'h8;
  localparam int HeaderSliced = 'h4000;
  localparam int RecordStart = 'h8;
  localparam int RecordFinish = 'h10;
  localparam int RecordSuccess = 'h1;
  localparam int RecordFailure = 'h2;
  // verilator lint_on UNUSEDPARAM
endpackage
