// The Brotli and zstd decoders behind `node:zlib`, in the shape of Deno's own. `snapshot/patches.rs` puts them there.

import { type Decoder, op_toolhost_brotli_decoder, op_toolhost_decode, op_toolhost_zstd_decoder } from "ext:core/ops";

/** `BROTLI_OPERATION_FINISH` and `ZSTD_e_end`. */
const FINISH = 2;
const Z_BUF_ERROR = -5;
const UNSET = 0xffff_ffff;
const BROTLI_DECODER_PARAM_LARGE_WINDOW = 1;
const ZSTD_D_WINDOW_LOG_MAX = 100;

/** `start` makes a decoder from the setting that stands at `index` in Node's table of them. */
function handleClass(index: number, start: (setting: number) => Decoder) {
  return class Handle {
    onerror?: (message: string, errno: number, code?: string) => void;
    #setting = 0;
    #decoder?: Decoder;

    init(settings: Uint32Array): boolean {
      this.#setting = settings[index] === UNSET ? 0 : (settings[index] ?? 0);
      this.reset();
      return true;
    }

    reset(): void {
      this.#decoder = start(this.#setting);
    }

    close(): void {
      this.#decoder = undefined;
    }

    /** Leaves in `left` how much of the output and of the input was not used. */
    write(flush: number, input: Uint8Array, from: number, length: number, output: Uint8Array, to: number, room: number, left: Uint32Array): void {
      const step = op_toolhost_decode(this.#decoder!, input.subarray(from, from + length), output.subarray(to, to + room));
      left.set([room - step.written, length - step.read]);
      if (step.error) this.onerror?.(...step.error);
      else if (flush === FINISH && !step.isComplete && step.written < room) this.onerror?.("unexpected end of file", Z_BUF_ERROR);
    }

    writeSync = this.write;
  };
}

export const BrotliDecoder = handleClass(BROTLI_DECODER_PARAM_LARGE_WINDOW, (isLarge) => op_toolhost_brotli_decoder(isLarge > 0));
export const ZstdDecompress = handleClass(ZSTD_D_WINDOW_LOG_MAX, op_toolhost_zstd_decoder);
