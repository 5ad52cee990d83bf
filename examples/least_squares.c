/* Gossip from plain C: each worker sees its own part of a line, and all find the whole.
 *
 *   cc least_squares.c $(pkg-config --cflags --libs gossip) -o least_squares
 *   gossipd launch -n 4 -- ./least_squares */
#include <gossip/gossip.h>
#include <stdio.h>
#include <stdlib.h>

static void check(gossip_status status) {
  if (status == GOSSIP_OK) return;
  fputs(gossip_last_error(), stderr);
  fputc('\n', stderr);
  exit(1);
}

int main(void) {
  double weights[2] = {0, 0};
  int64_t shape[1] = {2};
  const gossip_tensor tensor = {
      "weights", {weights, {kDLCPU, 0}, 1, {kDLFloat, 64, 1}, shape, NULL, 0}, GOSSIP_TRAINED};
  gossip_peer* peer = NULL;
  check(gossip_open(&tensor, 1, NULL, &peer));

  const unsigned rank = gossip_rank(peer);
  const unsigned workers = gossip_world_size(peer);
  for (int step = 0; step < 4000; ++step) {
    const double x = (2 * (rank + ((step % 10) / 10.0)) / workers) - 1;
    const double error = (weights[0] * x) + weights[1] - ((3 * x) - 2);
    weights[0] -= 0.05 * error * x;
    weights[1] -= 0.05 * error;
    check(gossip_step(peer, NULL));
  }

  check(gossip_finish(peer, 0, NULL));
  gossip_close(peer);
  printf("rank %u of %u: slope %.6f, offset %.6f\n", rank, workers, weights[0], weights[1]);
  return 0;
}
