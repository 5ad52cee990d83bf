/* gossip.h from plain C, as one of two peers with a round every 2 steps. */
#include <gossip/gossip.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int holds, const char* condition) {
  if (holds) return;
  fprintf(stderr, "failed: %s (last error: %s)\n", condition, gossip_last_error());
  exit(1);
}
#define CHECK(condition) check(condition, #condition)

static void check_refused(const gossip_tensor* tensor, const char* cause) {
  gossip_peer* peer = NULL;
  CHECK(gossip_open(tensor, 1, NULL, &peer) == GOSSIP_INVALID_ARGUMENT);
  CHECK(peer == NULL && strstr(gossip_last_error(), cause) != NULL);
}

int main(void) {
  float values[5] = {-1, 0, 0, 0, -1};
  int64_t shape[1] = {3};
  gossip_tensor tensor = {"middle", {values, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, NULL, 0}, 0};
  gossip_options options = GOSSIP_OPTIONS_INIT;
  gossip_peer* peer = NULL;
  const gossip_report* report = NULL;

  tensor.tensor.byte_offset = 1;
  check_refused(&tensor, "not aligned");
  tensor.tensor.byte_offset = sizeof(float);
  shape[0] = INT64_MAX;
  check_refused(&tensor, "1 TiB");
  shape[0] = 3;
  options.rank = 2;
  CHECK(gossip_open(&tensor, 1, &options, &peer) == GOSSIP_BAD_CONFIG);
  CHECK(gossip_step(NULL, &report) == GOSSIP_INVALID_ARGUMENT);

  tensor.tensor.device.device_type = kDLCUDA;
  tensor.tensor.device.device_id = 1000;
  CHECK(gossip_open(&tensor, 1, NULL, &peer) == GOSSIP_SYSTEM_ERROR);
  CHECK(strstr(gossip_last_error(), "GPU") != NULL);
  tensor.tensor.device.device_type = kDLCPU;

  CHECK(gossip_open(&tensor, 1, NULL, &peer) == GOSSIP_OK);
  CHECK(gossip_world_size(peer) == 2);
  values[1] = values[3] = gossip_rank(peer) == 0 ? 2.0F : 4.0F;
  CHECK(gossip_average(peer, &report) == GOSSIP_OK);
  CHECK(report->mixed_with_count == 1 && report->mixed_with[0] == 1 - gossip_rank(peer));
  CHECK(values[0] == -1 && values[1] == 3 && values[2] == 0 && values[3] == 3 && values[4] == -1);

  CHECK(!gossip_round_due(peer) && gossip_step(peer, &report) == GOSSIP_OK && report == NULL);
  CHECK(gossip_round_due(peer) && gossip_step(peer, NULL) == GOSSIP_OK);
  CHECK(gossip_finish(peer, -1, NULL) == GOSSIP_INVALID_ARGUMENT);
  CHECK(gossip_finish(peer, 0, &report) == GOSSIP_OK && report->missed_count == 0);
  CHECK(gossip_step(peer, NULL) == GOSSIP_INVALID_ARGUMENT);
  gossip_close(peer);
  return 0;
}
