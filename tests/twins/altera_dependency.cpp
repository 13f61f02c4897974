extern "C" __attribute__((visibility("default"))) int board_support_dependency() { return 1; }
