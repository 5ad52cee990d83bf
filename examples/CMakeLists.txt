# This folder is also a project of its own, which finds an installed libgossip.
cmake_minimum_required(VERSION 3.25)
project(gossip_examples C CXX)
if(PROJECT_IS_TOP_LEVEL)
  find_package(gossip 0.1 REQUIRED)
endif()

add_executable(example_mean mean.cpp)
target_link_libraries(example_mean PRIVATE gossip::gossip)
target_compile_features(example_mean PRIVATE cxx_std_20)

add_executable(example_least_squares least_squares.c)
target_link_libraries(example_least_squares PRIVATE gossip::gossip)

if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  add_executable(example_least_squares_cuda least_squares.cu)
  target_link_libraries(example_least_squares_cuda PRIVATE gossip::gossip)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake knows this only from 3.25.2.
  set_target_properties(example_least_squares_cuda PROPERTIES CUDA_STANDARD 20 CUDA_EXTENSIONS OFF)
endif()
