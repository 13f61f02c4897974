// What every twin has: its settings, its report of broken rules, and its faults.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#define EXPORTED extern "C" __attribute__((visibility("default")))

using std::string;
using std::to_string;
using Turn = std::lock_guard<std::recursive_mutex>;

// Driver threads outlive exit, so what they use is never destroyed.
template <class T>
T& the() {
  static T* one = new T;
  return *one;
}

inline std::recursive_mutex& turns() { return the<std::recursive_mutex>(); }

inline string setting(const char* name, const string& usual = "") {
  const char* value = getenv(name);
  return value ? value : usual;
}

inline bool has_trait(const string& trait) {
  return ("," + setting("TWIN_TRAITS") + ",").find("," + trait + ",") != string::npos;
}

inline string in_root(const string& path) { return setting("ALMACL_ROOT") + path; }

// These two go through stdio, which nodes.h does not intercept.
inline string read_file(const string& path) {
  string text;
  if (FILE* file = fopen(in_root(path).c_str(), "re")) {
    for (int byte; (byte = getc_unlocked(file)) != EOF;) text += char(byte);
    fclose(file);
  }
  return text;
}

inline void write_file(const string& path, const string& text, const char* mode = "we") {
  FILE* file = fopen(in_root(path).c_str(), mode);
  if (!file || fwrite(text.data(), 1, text.size(), file) != text.size() || fclose(file) != 0) abort();
}

// For the test to read afterwards.
inline void note(const string& line) { write_file("/notes", line + "\n", "ae"); }

inline void note_once(const string& line) {
  Turn turn(turns());
  if (the<std::set<string>>().insert(line).second) note(line);
}

// A rule of the vendor's, which fails the test if it does not hold.
inline bool rule(bool holds, const char* breach) {
  if (!holds) fprintf(stderr, "the twin saw %s\n", breach);
  return holds;
}

// Whether to inject a transient fault now. It is due at the second call, and after every `period` further
// calls.
inline bool strikes(const char* fault, unsigned period) {
  static const string faults = setting("TWIN_FAULTS");
  if (faults.find(fault) == string::npos) return false;
  Turn turn(turns());
  const bool is_due = the<std::map<string, unsigned>>()[fault]++ % period == 1;
  if (is_due) note_once(string("struck: ") + fault);
  return is_due;
}

// Whether the test's program has just asked for this, by making a file.
inline bool is_asked(const char* event) {
  static const bool takes_requests = has_trait("requests");
  return takes_requests && unlink(in_root(string("/") + event).c_str()) == 0;
}
