/* conda-forge's PostgreSQL includes this header, which glibc 2.26 merged into locale.h. */
#include <locale.h>
