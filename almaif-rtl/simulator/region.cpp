// Wraps a Verilated region in a shared library that the simulator can load.
#include <verilated_vcd_c.h>

#include "Vmodel.h"
#include "ports.h"

namespace {

class VerilatedRegion : public Region {
 public:
  explicit VerilatedRegion(const char* waves) : model_(configure(context_, *waves != 0)) {
    if (*waves != 0) {
      waves_ = std::make_unique<VerilatedVcdC>();
      waves_->set_time_resolution("1ns");
      model_.trace(waves_.get(), 99);
      waves_->open(waves);
    }
  }

  void settle(RegionPins& pins, uint64_t nanoseconds) override {
    model_.clk_i = 0;
    model_.rst_i = pins.reset;
    model_.base_i = pins.base;
    model_.hold_i = pins.hold;
    PUT_LITE_REQUESTS(model_.control, pins.control);
    MOVE_RESPONSES(put, model_.memory, 0, pins.memory);
    evaluate(nanoseconds);
    GET_LITE_RESPONSES(model_.control, pins.control);
    MOVE_REQUESTS(get, model_.memory, 0, pins.memory);
    pins.interrupt = model_.interrupt_o;
    pins.busy = model_.busy_o;
  }

  void rise(uint64_t nanoseconds) override {
    model_.clk_i = 1;
    evaluate(nanoseconds);
  }

  void flush_waves() override {
    if (waves_) waves_->flush();
  }

 private:
  // Registers start with random values, so that a design that relies on zeros fails its check.
  static VerilatedContext* configure(VerilatedContext& context, bool has_waves) {
    Verilated::threadContextp(&context);
    context.threads(1);
    context.randReset(2);
    context.randSeed(1);
    context.traceEverOn(has_waves);
    return &context;
  }

  void evaluate(uint64_t nanoseconds) {
    Verilated::threadContextp(&context_);
    model_.eval();
    if (waves_ && waves_->isOpen()) waves_->dump(nanoseconds);
  }

  VerilatedContext context_;
  Vmodel model_;
  std::unique_ptr<VerilatedVcdC> waves_;
};

}  // namespace

extern "C" __attribute__((visibility("default"))) Region* almaif_make_region(const char* waves) {
  return new VerilatedRegion(waves);
}
