# fauxband_add_test(NAME name [OPTIONS option...] COMMAND [@HOST] word... [::: [@HOST] word...]...)
#
# A CTest test that runs the commands on a fabric of its own, as `fauxband run OPTIONS -- COMMAND` does.
# A command's first word may be an executable target that has been added already.
function(fauxband_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "NAME" "OPTIONS;COMMAND")
  if(NOT DEFINED arg_NAME OR NOT DEFINED arg_COMMAND OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: fauxband_add_test(NAME name [OPTIONS option...] COMMAND word...)")
  endif()

  set(words)
  set(is_program TRUE)
  foreach(word IN LISTS arg_COMMAND)
    if(word STREQUAL ":::")
      set(is_program TRUE)
    elseif(is_program AND NOT word MATCHES "^@")
      set(is_program FALSE)
      if(TARGET "${word}")
        set(word "$<TARGET_FILE:${word}>")
      endif()
    endif()
    # As in a line for sh -c, where it does not part a list.
    string(REPLACE ";" "$<SEMICOLON>" word "${word}")
    list(APPEND words "${word}")
  endforeach()
  add_test(NAME "${arg_NAME}" COMMAND Fauxband::fauxband run ${arg_OPTIONS} -- ${words})
endfunction()
