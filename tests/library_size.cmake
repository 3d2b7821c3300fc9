# Fails if LIBRARY, once stripped with STRIP into STRIPPED, is not under 5 MB.
execute_process(COMMAND ${STRIP} -o ${STRIPPED} ${LIBRARY} COMMAND_ERROR_IS_FATAL ANY)
file(SIZE ${STRIPPED} bytes)
if(bytes GREATER_EQUAL 5000000)
  message(FATAL_ERROR "${LIBRARY} has ${bytes} bytes when stripped, and must stay under 5 MB")
endif()
