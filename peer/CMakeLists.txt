add_library(gossip_core STATIC
  core/attempt.cpp core/core.cpp core/exchange.cpp core/meeting.cpp core/roster.cpp core/round.cpp
  core/start.cpp core/state.cpp)
target_link_libraries(gossip_core PUBLIC gossip_proto gossip_topology)

add_library(gossip_local STATIC local/channel.cpp local/door.cpp local/segment.cpp)
target_link_libraries(gossip_local PUBLIC gossip_proto gossip_topology)

add_executable(gossipd
  daemon/daemon.cpp daemon/key.cpp daemon/link.cpp daemon/lobby.cpp daemon/main.cpp
  daemon/network.cpp daemon/show_topology.cpp
  daemon/launch/child.cpp daemon/launch/host.cpp daemon/launch/launch.cpp)
target_link_libraries(gossipd PRIVATE gossip_core gossip_local cppzmq spdlog::spdlog CLI11::CLI11)
target_compile_definitions(gossipd PRIVATE GOSSIP_VERSION="${PROJECT_VERSION}")

add_library(gossip SHARED
  client/absences.cpp client/c_api.cpp client/model.cpp client/session.cpp client/settings.cpp
  client/ties.cpp client/trainer.cpp client/vigil.cpp client/workspace.cpp)
target_include_directories(gossip PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(gossip PUBLIC gossip::dlpack PRIVATE gossip_gpu gossip_local Threads::Threads)
target_link_options(gossip PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/client/exports.map)

if(NOT SKBUILD)
  install(TARGETS gossip gossipd)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
endif()
