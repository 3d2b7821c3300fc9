# Fails if LIBRARY loads a constant under an AVX-512 mask. `selectable`, in vector_common.h, says why.

execute_process(COMMAND ${OBJDUMP} --disassemble --demangle --no-show-raw-insn ${LIBRARY}
                COMMAND awk "/>:$/ { name = $0 } /[{]%k[1-7][}]/ { masks++; if (/%rip/) print name }
                             END { exit masks == 0 }"
                OUTPUT_VARIABLE functions COMMAND_ERROR_IS_FATAL ANY)
if(functions)
  message(FATAL_ERROR "These load a constant under a mask:\n${functions}")
endif()
