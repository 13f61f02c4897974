// What the card has seen, by name, for the tests to read.
#pragma once

#include <cstdint>
#include <map>
#include <string>

inline std::map<std::string, uint64_t> counters;

inline void count(const std::string& what, unsigned number) { counters[what + " " + std::to_string(number)]++; }
