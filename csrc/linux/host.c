/* Reaches into the host program on Linux: its output, and its calls into shared libraries. */

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "internal.h"

void emc_flush_host_output(void) { fflush(stdout); }

static void *object_at(const void *address) {
  Dl_info found;
  return address && dladdr(address, &found) ? found.dli_fbase : NULL;
}

/* A function that is linked into the program itself is called through no table. */
bool emc_can_redirect(const char *name) {
  return object_at(dlsym(RTLD_DEFAULT, name)) != object_at((void *)getauxval(AT_PHDR));
}

typedef struct {
  const char *name;
  void (*replacement)(void);
} redirection;

/* The loader may have made the slot read-only after it filled it. */
static void store(uintptr_t slot, void (*function)(void), uintptr_t sealed, uintptr_t sealed_end) {
  uintptr_t size = (uintptr_t)getpagesize(), page = slot & -size;
  bool is_sealed = page >= (sealed & -size) && page < (sealed_end & -size);
  if (is_sealed && mprotect((void *)page, size, PROT_READ | PROT_WRITE) != 0) return;
  memcpy((void *)slot, &function, sizeof function);
  if (is_sealed) mprotect((void *)page, size, PROT_READ);
}

static int redirect_in(struct dl_phdr_info *object, size_t size, void *data) {
  (void)size;
  const redirection *wanted = data;
  uintptr_t base = object->dlpi_addr, sealed = 0, sealed_end = 0, tags[DT_NUM] = {0};
  if (object_at(object->dlpi_phdr) == object_at(wanted->name)) return 0; /* The core itself. */
  for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
    if (part->p_type == PT_GNU_RELRO) sealed = base + part->p_vaddr, sealed_end = sealed + part->p_memsz;
    if (part->p_type != PT_DYNAMIC) continue;
    for (const ElfW(Dyn) *entry = (void *)(base + part->p_vaddr); entry->d_tag != DT_NULL; entry++)
      if (entry->d_tag > 0 && entry->d_tag < DT_NUM) tags[entry->d_tag] = entry->d_un.d_val;
  }
  /* Whether the loader has added the base to these depends on the object. */
  uintptr_t shift = tags[DT_SYMTAB] < base ? base : 0;
  const ElfW(Sym) *symbols = (void *)(tags[DT_SYMTAB] + shift);
  const char *names = (char *)(tags[DT_STRTAB] + shift);
  const uintptr_t tables[2][2] = {{tags[DT_RELA], tags[DT_RELASZ]},
                                  {tags[DT_JMPREL], tags[DT_PLTREL] == DT_RELA ? tags[DT_PLTRELSZ] : 0}};
  for (int i = 0; i < 2; i++) {
    const ElfW(Rela) *entries = (void *)(tables[i][0] + shift);
    for (size_t at = 0; at < tables[i][1] / sizeof *entries; at++) {
      const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(entries[at].r_info)];
      if (symbol->st_shndx == SHN_UNDEF && !strcmp(names + symbol->st_name, wanted->name))
        store(base + entries[at].r_offset, wanted->replacement, sealed, sealed_end);
    }
  }
  return 0;
}

/* Redirects a function in every object now loaded, but the core and the one that defines it. */
void emc_redirect(const char *name, void (*replacement)(void)) {
  dl_iterate_phdr(redirect_in, &(redirection){name, replacement});
}
