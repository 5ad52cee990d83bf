add_executable(example_mean mean.cpp)
target_link_libraries(example_mean PRIVATE gossip)
