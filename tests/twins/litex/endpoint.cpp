// The twin of a LiteX board: the real almaif_litex_endpoint under Verilator, with a virtual or rtl board in
// place of the region and the SDRAM. Every handshake is stalled now and then.
#include <memory>

#include "../card.h"
#include "Vmodel.h"
#include "cable.h"

namespace {

constexpr size_t kMemorySize = 8 << 20;

class Board {
 public:
  explicit Board(Cable& cable) : cable_(cable), memory_(static_cast<uint8_t*>(card_.mapping())) {
    context_.threads(1);
    context_.randReset(2);
  }

  void configure(const string& logic) {
    logic_ = logic;
    card_.is_gone = false;
    card_.load(0, logic);
    // Nothing refreshes the SDRAM during a load.
    memset(memory_, 0xA5, kMemorySize);
    model_.reset();
    model_ = std::make_unique<Vmodel>(&context_);
    model_->control_bvalid = model_->control_rvalid = model_->rx_valid_i = model_->read_valid_i = 0;
    model_->rst_i = 1;
    for (int clock : {0, 1, 0, 1}) {
      model_->clk_i = clock;
      model_->eval();
    }
    model_->rst_i = 0;
  }

  void serve(Datagram request) {
    if (is_asked("reprogram")) configure(logic_);
    if (is_asked("vanish")) card_.is_gone = true;
    if (!model_ || card_.is_gone || request.bytes.empty()) return;
    model_->rx_address_i = request.host;
    model_->rx_port_i = request.port;
    model_->rx_length_i = request.bytes.size();
    const size_t count = (request.bytes.size() + 3) / 4;
    request.bytes.resize(4 * count);
    for (size_t index = 0; index < count; index += tick()) {
      model_->rx_valid_i = 1;
      memcpy(&model_->rx_data_i, &request.bytes[4 * index], 4);
      model_->rx_last_i = index + 1 == count;
    }
    model_->rx_valid_i = 0;
    for (quiet_cycles_ = 0; quiet_cycles_ < 8; quiet_cycles_++) tick();
  }

 private:
  // Simulates a cycle, and returns whether the endpoint took a word.
  bool tick() {
    Vmodel& pins = *model_;
    const auto stalls = random_();
    pins.tx_ready_i = stalls % 13 != 0;
    pins.request_ready_i = stalls % 11 != 0;
    pins.control_awready = pins.control_wready = stalls % 3 != 0;
    pins.control_arready = !pins.control_rvalid && stalls % 5 != 0;
    pins.read_valid_i = !read_data_.empty();
    pins.read_data_i = read_data_.empty() ? 0 : read_data_.front();
    pins.clk_i = 0;
    pins.eval();

    const bool has_taken_word = pins.rx_valid_i && pins.rx_ready_o;
    const bool writes_register = pins.control_awvalid && pins.control_awready;
    const bool reads_register = pins.control_arvalid && pins.control_arready;
    const bool keeps_data = pins.control_rvalid && !pins.control_rready;
    uint32_t word = pins.control_wdata;
    if (writes_register) card_.access(0, pins.control_awaddr, word, true);
    if (reads_register) card_.access(0, pins.control_araddr, word, false);
    if (pins.read_valid_i && pins.read_ready_o) read_data_.pop_front();
    if (pins.request_valid_o && pins.request_ready_i) access_memory();
    if (pins.tx_valid_o && pins.tx_ready_i) transmit();
    if (pins.tx_valid_o || pins.request_valid_o || pins.control_awvalid || pins.control_arvalid) quiet_cycles_ = 0;

    pins.clk_i = 1;
    pins.eval();
    pins.control_bvalid = writes_register;
    pins.control_rvalid = reads_register || keeps_data;
    if (reads_register) pins.control_rdata = word;
    return has_taken_word;
  }

  void access_memory() {
    uint8_t* bytes = memory_ + 4 * model_->request_address_o;
    if (!model_->request_is_write_o) {
      memcpy(&read_data_.emplace_back(), bytes, 4);
      return;
    }
    for (int byte = 0; byte < 4; byte++) {
      if (model_->request_strobe_o >> byte & 1) bytes[byte] = model_->request_data_o >> 8 * byte;
    }
  }

  void transmit() {
    if (reply_.bytes.empty()) {
      reply_ = {model_->tx_address_o, model_->tx_port_o, {}};
      stated_length_ = model_->tx_length_o;
    }
    reply_.bytes.append(reinterpret_cast<const char*>(&model_->tx_data_o), 4);
    if (!model_->tx_last_o) return;
    rule(reply_.bytes.size() == stated_length_, "a reply of another length than it states");
    cable_.send(std::exchange(reply_, {}));
  }

  Cable& cable_;
  Card card_{0, kMemorySize};
  uint8_t* memory_;
  string logic_;
  VerilatedContext context_;
  std::unique_ptr<Vmodel> model_;
  std::minstd_rand random_;
  std::deque<uint32_t> read_data_;
  Datagram reply_;
  size_t stated_length_ = 0;
  unsigned quiet_cycles_ = 0;
};

}  // namespace

int main() {
  Cable cable;
  Board board(cable);
  for (;;) {
    cable.serve_load([&](const string& logic) { board.configure(logic); });
    cable.wait();
    while (const auto request = cable.receive()) board.serve(*request);
  }
}
