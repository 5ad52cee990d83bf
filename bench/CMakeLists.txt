add_executable(bench_average average.cpp)
target_link_libraries(bench_average PRIVATE gossip)
