// Compares the arithmetic cells with the host processor, and prints how many sets of operands agreed.
// Usage: arithmetic_cells_test SETS

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <random>
#include <string>

#include "Vmodel.h"

namespace {

constexpr size_t STAGES = 12;
std::mt19937 generator(17);

// Long runs of zeros and ones make ties, carries and cancellations likely.
uint32_t random_fraction() {
    uint32_t bits = generator();
    switch (generator() % 6) {
        case 0: bits = 0; break;
        case 1: bits = ~0u << generator() % 24; break;
        case 2: bits <<= generator() % 24; break;
        case 3: bits >>= generator() % 32; break;
        case 4: bits = 1u << generator() % 23 | 1u << generator() % 23; break;
    }
    return bits & 0x7F'FFFF;
}

uint32_t with_exponent(uint32_t exponent) {
    return generator() << 31 | (exponent & 0xFF) << 23 | random_fraction();
}

uint32_t random_first() {
    const uint32_t extremes[] = {0, 0, 1, 2, 24, 127, 253, 254, 255};
    return with_exponent(generator() % 2 ? generator() : extremes[generator() % 9]);
}

// The second operand is often near the first, or puts the product near underflow or overflow.
uint32_t random_second(uint32_t first) {
    const uint32_t exponent = first >> 23, offset = generator() % 61 - 30;
    switch (generator() % 6) {
        case 0: return with_exponent(exponent + offset);
        case 1: return (first ^ 0x8000'0000) + offset;
        case 2: return with_exponent(127 - exponent + offset);
        case 3: return with_exponent(381 - exponent + generator() % 3 - 1);
        default: return random_first();
    }
}

uint32_t bits_of(float value) {
    return std::isnan(value) ? 0x7FC0'0000 : std::bit_cast<uint32_t>(value);
}

// The addend often nearly cancels the product, or overlaps some part of it.
uint32_t random_addend(uint32_t a, uint32_t b) {
    const uint32_t product = bits_of(std::bit_cast<float>(a) * std::bit_cast<float>(b));
    switch (generator() % 4) {
        case 0: return (product ^ 0x8000'0000) + generator() % 5 - 2;
        case 1: return random_first();
        default: return with_exponent((product >> 23) + generator() % 91 - 58);
    }
}

bool agrees(const Vmodel &cells, const std::array<uint32_t, 3> &operands) {
    const auto [a, b, c] = operands;
    const float x = std::bit_cast<float>(a), y = std::bit_cast<float>(b);
    const uint32_t fused = bits_of(std::fma(x, y, std::bit_cast<float>(c)));
    if (cells.fused_o != fused) {
        std::printf("%08x * %08x + %08x: %08x should be %08x\n", a, b, c, cells.fused_o, fused);
        return false;
    }
    const uint32_t sum = bits_of(x + y), product = bits_of(x * y);
    if (cells.sum_o == sum && cells.short_sum_o == sum && cells.product_o == product &&
        cells.short_product_o == product && cells.integer_product_o == uint64_t{a} * b) {
        return true;
    }
    std::printf("%08x and %08x: the sum %08x should be %08x, and the product %08x should be %08x\n", a, b,
                cells.sum_o, sum, cells.product_o, product);
    return false;
}

}  // namespace

int main(int, char **arguments) {
    Vmodel cells;
    std::deque<std::array<uint32_t, 3>> in_flight;
    const long sets = std::stol(arguments[1]);
    long agreed = 0;
    while (agreed < sets) {
        cells.a_i = random_first();
        cells.b_i = random_second(cells.a_i);
        cells.c_i = random_addend(cells.a_i, cells.b_i);
        cells.step_i = generator() % 8 != 0;
        for (int level : {0, 1}) {
            cells.clk_i = level;
            cells.eval();
        }
        if (cells.step_i) in_flight.push_back({cells.a_i, cells.b_i, cells.c_i});
        if (in_flight.size() < STAGES) continue;
        if (!agrees(cells, in_flight.front())) return 1;
        in_flight.pop_front();
        agreed++;
    }
    std::printf("%ld agree\n", agreed);
}
