#pragma once

#include "peer/core/state.hpp"

// A guest is a peer that is not in the topology file. It applies to any member, who passes that on
// to the lowest rank that it can reach, so that applicants that come at once get different ranks.

namespace gossip::core {

void on_application(State& state, const Envelope& envelope, const Application& application);

/// For a guest whose daemon may be new, and whose contact in the group may be gone.
void welcome_back(State& state, Rank rank);

/// Makes room for the guest that a rumour is about. Returns false if its rank is another guest's.
bool seat_guest(State& state, const Rumour& rumour, bool first_hand);

}  // namespace gossip::core
