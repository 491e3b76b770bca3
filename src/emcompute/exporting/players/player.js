// @NAME@, as EMCompute exported it: tables, and the player that every export has.
// Export it again in place of editing this.
//
//   const instance = await create();
//   const result = await instance.run(@ARGUMENTS@);
//
// The arrays are typed arrays in C order:
@PORTS@

// Rows refer to those of other tables by number.
const T = @TABLES@;

const DATA = new URL("@NAME@.bin", import.meta.url);
const USAGE = ["COPY_SRC", "COPY_DST", "STORAGE", "UNIFORM", "INDIRECT", "VERTEX"];
const rows = (table, { first, count }) => table.slice(first, first + count);
const inWords = (size) => Math.ceil(size / 4) * 4;

/** Opens the best GPU. `data` is the address of @NAME@.bin, or an ArrayBuffer with its bytes. */
export async function create(data = DATA) {
  const adapter = await globalThis.navigator?.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("there is no GPU; this needs a browser with WebGPU, on a secure page");
  const requiredFeatures = checkedFeatures(adapter);
  const device = await adapter.requestDevice({ requiredFeatures });
  try {
    return await Player.on(device, data, true);
  } catch (error) {
    device.destroy();
    throw error;
  }
}

/** Uses a GPUDevice of the application's. */
export async function createOn(device, data = DATA) {
  checkedFeatures(device);
  return Player.on(device, data, false);
}

function checkedFeatures(owner) {
  const names = T.FEATURES.map((each) => each.code);
  const missing = names.find((name) => !owner.features.has(name));
  if (missing) throw new Error(`the GPU lacks the feature ${missing}`);
  return names;
}

/** The data file's parts: all text, and then what is stored of each buffer. */
async function partsOf(data) {
  if (!(data instanceof ArrayBuffer)) {
    const response = await fetch(data);
    if (!response.ok) throw new Error(`cannot open ${data}: ${response.status}`);
    data = await response.arrayBuffer();
  }
  const sizes = [T.TEXT_BYTES, ...T.BUFFERS.map((each) => each.stored)];
  const damage = new Error("the data file is damaged, or from another export");
  if (data.byteLength !== sizes.reduce((a, b) => a + b)) throw damage;
  let end = 0;
  return sizes.map((size, n) => {
    const start = (end += size) - size;
    let first = 0, second = 0; // Fletcher's sums.
    for (const word of new Uint32Array(data, start, size / 4)) second = (second + (first = (first + word) >>> 0)) >>> 0;
    if (first !== T.SUMS[n][0] || second !== T.SUMS[n][1]) throw damage;
    return new Uint8Array(data, start, size);
  });
}

class Player {
  #device; #isOwn; #text; #buffers; #download; #textures; #kernels; #groups;
  #last = Promise.resolve();

  static async on(device, data, isOwn) {
    const self = new Player(), [text, ...stored] = await partsOf(data);
    [self.#device, self.#isOwn, self.#text] = [device, isOwn, text];
    await self.#checked(() => self.#setUp(stored));
    return self;
  }

  /** Runs once on typed arrays. Gives the result, or an array of them if there is not just one. */
  async run(...inputs) {
    const arrays = T.INPUTS.map((port, n) => {
      const kind = globalThis[port.kind], given = inputs[n];
      if (inputs.length !== T.INPUTS.length || !(given instanceof kind) || given.byteLength !== port.size)
        throw new TypeError(`run takes ${T.INPUTS.length} arrays, and ${this.#textOf(port.name)} is a ${port.kind} of ${port.size / kind.BYTES_PER_ELEMENT}`);
      const bytes = new Uint8Array(inWords(port.size));
      bytes.set(new Uint8Array(given.buffer, given.byteOffset, port.size));
      return bytes;
    });
    const results = await this.#finish(T.RESULTS, (encoder) => {
      T.INPUTS.forEach((port, n) => this.#device.queue.writeBuffer(this.#buffers[port.buffer], 0, arrays[n]));
      this.encode(encoder);
    });
    return results.length === 1 ? results[0] : results;
  }

  /** Adds one run to a GPUCommandEncoder, outside any pass. */
  encode(encoder) {
    this.#encode(encoder, T.WORK);
  }

  /** The GPUBuffer of an input or a result. */
  buffer(name) {
    const port = [...T.INPUTS, ...T.RESULTS].find((each) => this.#textOf(each.name) === name);
    if (!port) throw new Error(`there is no input or result ${name}`);
    return this.#buffers[port.buffer];
  }

  /** Waits for the runs that were submitted, and throws if one met a fault. */
  async check() {
    await this.#finish([], () => {});
  }

  free() {
    for (const each of this.#isOwn ? [this.#device] : [...this.#buffers, ...this.#textures, this.#download]) each.destroy();
  }

  #textOf({ start, size }) {
    return new TextDecoder().decode(this.#text.subarray(start, start + size));
  }

  async #checked(work) {
    const filters = ["validation", "out-of-memory", "internal"];
    for (const filter of filters) this.#device.pushErrorScope(filter);
    let errors;
    try {
      work();
    } finally {
      errors = await Promise.all(filters.map(() => this.#device.popErrorScope()));
    }
    const error = errors.find(Boolean);
    if (error) throw new Error(`the device refused the work: ${error.message}`);
  }

  #setUp(stored) {
    const device = this.#device, usage = USAGE.reduce((all, name) => all | GPUBufferUsage[name], 0);
    this.#buffers = T.BUFFERS.map(({ size }, n) => {
      const buffer = device.createBuffer({ size, usage });
      device.queue.writeBuffer(buffer, 0, stored[n]);
      return buffer;
    });
    this.#download = device.createBuffer({ size: T.DOWNLOAD_BYTES, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
    this.#textures = T.TEXTURES.map((each) => device.createTexture(each));
    const views = T.VIEWS.map((each) => this.#textures[each.texture].createView(each.descriptor));
    const samplers = T.SAMPLERS.map((each) => device.createSampler(each));
    const layouts = T.LAYOUTS.map((each) => device.createBindGroupLayout({ entries: rows(T.SLOTS, each) }));
    this.#kernels = T.KERNELS.map((kernel) => device.createComputePipeline({
      layout: device.createPipelineLayout({ bindGroupLayouts: rows(layouts, kernel.layouts) }),
      compute: {
        module: device.createShaderModule({ code: this.#textOf(kernel.code) }),
        entryPoint: this.#textOf(kernel.entry_point),
        constants: Object.fromEntries(rows(T.OVERRIDES, kernel.overrides).map(({ key, value }) => [this.#textOf(key), value])),
      },
    }));
    const resourceOf = ({ kind, resource, offset, size }) =>
      kind === "BUFFER" ? { buffer: this.#buffers[resource], offset, size } : (kind === "VIEW" ? views : samplers)[resource];
    this.#groups = T.GROUPS.map((group) => device.createBindGroup({
      layout: layouts[group.layout],
      entries: rows(T.BINDINGS, group.bindings).map((each) => ({ binding: each.binding, resource: resourceOf(each) })),
    }));
    const encoder = device.createCommandEncoder();
    this.#encode(encoder, T.SETUP);
    this.#encode(encoder, T.RESET);
    device.queue.submit([encoder.finish()]);
  }

  #encode(encoder, commands) {
    let pass;
    for (const { kind, kernel, groups, buffer, target, level, offset, target_offset, size, extent } of rows(T.COMMANDS, commands)) {
      const own = this.#buffers[buffer];
      if (kind === "DISPATCH" || kind === "INDIRECT") {
        pass ??= encoder.beginComputePass();
        pass.setPipeline(this.#kernels[kernel]);
        rows(this.#groups, groups).forEach((group, n) => pass.setBindGroup(n, group));
        if (kind === "INDIRECT") pass.dispatchWorkgroupsIndirect(own, 0);
        else pass.dispatchWorkgroups(...extent);
        continue;
      }
      pass = pass?.end();
      if (kind === "CLEAR") encoder.clearBuffer(own, 0, size);
      else if (kind === "COPY") encoder.copyBufferToBuffer(own, offset, this.#buffers[target], target_offset, size);
      else {
        const lines = { buffer: own, offset, bytesPerRow: size, rowsPerImage: extent[1] };
        const texels = { texture: this.#textures[target], mipLevel: level };
        if (kind === "TO_TEXTURE") encoder.copyBufferToTexture(lines, texels, extent);
        else encoder.copyTextureToBuffer(texels, lines, extent);
      }
    }
    pass?.end();
  }

  /** Calls take turns, as they share the buffer for reading. */
  #finish(ports, start) {
    const turn = this.#last.then(async () => {
      await this.#checked(() => {
        const encoder = this.#device.createCommandEncoder();
        start(encoder);
        for (const port of [...ports, T.REPORTS])
          encoder.copyBufferToBuffer(this.#buffers[port.buffer], 0, this.#download, port.place, inWords(port.size));
        this.#encode(encoder, T.RESET);
        this.#device.queue.submit([encoder.finish()]);
      });
      await this.#download.mapAsync(GPUMapMode.READ);
      const memory = this.#download.getMappedRange();
      const [reports, ...results] = [T.REPORTS, ...ports].map(({ kind, place, size }) => new globalThis[kind](memory.slice(place, place + size)));
      this.#download.unmap();
      this.#checkReports(reports);
      return results;
    });
    this.#last = turn.catch(() => {});
    return turn;
  }

  /** In a message, the byte 1 and a digit stand for a word of the report; with 2, for two words. */
  #checkReports(words) {
    for (const { report, word, mask, value, text } of T.MESSAGES) {
      const own = words.subarray(report);
      if (!(own[T.FAULTS] || own[T.FLAGS]) || (own[word] & mask) >>> 0 !== value) continue;
      const numbers = new DataView(own.buffer, own.byteOffset + 4 * T.FIRST_FAULT);
      const number = (_, kind, at) => (kind === "\x01" ? numbers.getInt32(4 * at, true) : numbers.getBigInt64(4 * at, true));
      throw new RangeError(this.#textOf(text).replace(/([\x01\x02])(\d)/g, number));
    }
  }
}
