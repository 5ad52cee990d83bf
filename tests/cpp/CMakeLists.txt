find_package(Catch2 REQUIRED)

add_executable(gossip_tests
  late_device.cpp main.cpp test_chaos.cpp test_codec.cpp test_config.cpp
  test_core.cpp test_formats.cpp test_layout.cpp test_mixer.cpp test_schedule.cpp
  test_stragglers.cpp)
target_link_libraries(gossip_tests PRIVATE gossip_simulator gossip_gpu Catch2::Catch2)
# Less optimisation halves the time to build. The rest is what the arithmetic itself is built with.
target_compile_options(gossip_tests PRIVATE -O1 -ffp-contract=off -fno-strict-aliasing)

foreach(part topology proto core chaos formats)
  add_test(NAME ${part} COMMAND gossip_tests "[${part}]")
endforeach()

foreach(device cpu cpu-baseline late cuda)
  add_test(NAME mixer-${device} COMMAND gossip_tests "[mixer]")
  set_tests_properties(mixer-${device} PROPERTIES
    ENVIRONMENT GOSSIP_TEST_DEVICE=${device} SKIP_RETURN_CODE 77)
endforeach()
if(NOT CUDAToolkit_FOUND)
  set_tests_properties(mixer-cuda PROPERTIES DISABLED ON)
endif()

add_executable(gossip_c_test test_c_api.c)
target_link_libraries(gossip_c_test PRIVATE gossip)
target_compile_options(gossip_c_test PRIVATE -std=c99 -pedantic -Wall -Wextra)
add_test(NAME c-api COMMAND gossipd launch -n 2 --set averaging.every=2 -- $<TARGET_FILE:gossip_c_test>)

add_test(NAME example-mean COMMAND gossipd launch -n 5 -- $<TARGET_FILE:example_mean>)
set_tests_properties(example-mean PROPERTIES
  PASS_REGULAR_EXPRESSION "(round 5: 2.0000.*)(finished with 2.0000.*)"
  FAIL_REGULAR_EXPRESSION "gossip|[1-9] missed")
