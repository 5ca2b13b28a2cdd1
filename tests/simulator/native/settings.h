// The switches that controls.py sets, by the same names. It has their meanings and defaults.
#pragma once
#include "program.h"

#define SETTINGS(X)                                                                                      \
  X(present)                                                                                             \
  X(n_devices) X(capacity) X(capability) X(integrated) X(peer_access) X(driver_version) X(start_error)   \
      X(load_error) X(fail_launch) X(block_order) X(warp_order) X(seed) X(withhold_prefixes) X(patience) \
          X(check_bounds) X(check_unwritten) X(check_races) X(check_streams) X(count_sectors)

struct Settings {
#define FIELD(name) i64 name = 0;
  SETTINGS(FIELD)
#undef FIELD
};
inline Settings settings;

enum Order { FORWARD, REVERSED, SHUFFLED };
constexpr int POISON = 0x7b;  // fills memory that nothing has written
