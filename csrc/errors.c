/* Each thread's last error. */

#include <string.h>

#include "EMCompute.h"
#include "internal.h"

static _Thread_local bool has_failed;

void emc_set_error(const char *message) {
  has_failed = true;
  emc_set_thread_text(strdup(message));
}

const char *emc_last_error(void) {
  const char *message = emc_thread_text();
  return message ? message : has_failed ? "out of memory while reporting an error" : "";
}

int32_t emc_broken(const char *format, ...) {
  char message[2048] = "broken installation: ";
  size_t used = strlen(message);
  va_list values;
  va_start(values, format);
  vsnprintf(message + used, sizeof message - used, format, values);
  va_end(values);
  emc_set_error(message);
  return EMC_ERROR_INTERNAL;
}

/* Programs written for EMCompute 6 check nothing, because it aborted. */
void emc_log_failure(const char *function) {
  if (emc_is_set_to("EMCOMPUTE_LOG", "off")) return;
  const char *message = emc_last_error();
  fprintf(stderr, "EMCompute: %s: %.*s\n", function, (int)strcspn(message, "\n"), message);
  fflush(stderr);
}
