add_library(gossip_proto STATIC codec.cpp layout.cpp)
target_link_libraries(gossip_proto PUBLIC gossip_base PRIVATE gossip::msgpack)
target_compile_definitions(gossip_proto PRIVATE MSGPACK_NO_BOOST)
