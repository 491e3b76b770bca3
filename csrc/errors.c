/* Each thread's last error. */

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "EMCompute.h"
#include "internal.h"

static const char no_memory[] = "out of memory while reporting an error";
static pthread_key_t key;
static bool has_key;
static pthread_once_t key_once = PTHREAD_ONCE_INIT;

static void drop(void *message) {
  if (message != no_memory) free(message);
}

static void make_key(void) { has_key = pthread_key_create(&key, drop) == 0; }

void emc_set_error(const char *message) {
  pthread_once(&key_once, make_key);
  if (!has_key) return;
  char *copy = strdup(message);
  drop(pthread_getspecific(key));
  pthread_setspecific(key, copy ? copy : no_memory);
}

const char *emc_last_error(void) {
  pthread_once(&key_once, make_key);
  const char *message = has_key ? pthread_getspecific(key) : no_memory;
  return message ? message : "";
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
  const char *setting = getenv("EMCOMPUTE_LOG");
  if (setting && strcasecmp(setting, "off") == 0) return;
  const char *message = emc_last_error();
  fprintf(stderr, "EMCompute: %s: %.*s\n", function, (int)strcspn(message, "\n"), message);
}
