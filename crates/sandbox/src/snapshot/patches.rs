//! Changes to the built-in sources that are not ours.

use std::io;

use super::Sources;

/// A fix to one of Deno's modules that packages reach without passing any of ours.
struct Patch {
    module: &'static str,
    /// Text of the module, and in how many places it stands.
    old: &'static str,
    places: usize,
    /// What replaces it. `$0` stands for the old text.
    new: &'static str,
}

const PATCHES: &[Patch] = &[
    // Deno sends a request again if its reused connection ends, even an aborted POST. Node never does.
    Patch {
        module: "node:_http_client",
        old: "ObjectSetPrototypeOf(ClientRequest, OutgoingMessage);",
        places: 1,
        new: "$0 ClientRequest.prototype._retrying = true;",
    },
    // Deno's `spawnSync` swallows every error but "not found".
    Patch {
        module: "ext:deno_node/internal/child_process.ts",
        old: "result.error = _createSpawnError(\"ENOENT\", command, args, true);\n    }",
        places: 1,
        new: "$0 else result.error = err;",
    },
    // See `runtime-js/src/bun/child.ts`.
    Patch {
        module: "ext:deno_node/internal/child_process.ts",
        old: "this.#_handleError(e);",
        places: 1,
        new: "this._startError = e; $0",
    },
    // Deno empties the file before it looks at the signal.
    Patch {
        module: "ext:deno_node/fs.ts",
        old: "const fd = await _writeFileGetRid(pathOrRid as string | number, flag);",
        places: 1,
        new: "readFileCheckAborted(signal); $0",
    },
    // Node and Bun wrap a signal's reason in an error with the code `ABORT_ERR`.
    Patch {
        module: "ext:deno_node/fs.ts",
        old: "options.signal.throwIfAborted();",
        places: 2,
        new: "readFileCheckAborted(options.signal);",
    },
    Patch {
        module: "ext:deno_node/internal/fs/promises.ts",
        old: "opts.signal.throwIfAborted();",
        places: 2,
        new: r#"throw new (core.loadExtScript("ext:deno_node/internal/errors.ts").AbortError)(undefined, { cause: opts.signal.reason });"#,
    },
    // For any other view of a buffer, a `FileHandle` would read or write at the wrong position.
    Patch {
        module: "ext:deno_node/internal/fs/handle.ts",
        old: "ObjectPrototypeIsPrototypeOf(Uint8ArrayPrototype, bufferOr",
        places: 3,
        new: "primordials.ArrayBufferIsView(bufferOr",
    },
    // `writev` would take each element of such a view for one byte.
    Patch {
        module: "ext:deno_node/fs.ts",
        old: "Buffer.from(buffers[i])",
        places: 2,
        new: "Buffer.from(buffers[i].buffer, buffers[i].byteOffset, buffers[i].byteLength)",
    },
    // `access` and `accessSync` would judge a link by itself, and not by what it leads to.
    Patch { module: "ext:deno_node/fs.ts", old: "Deno.lstat(path).then(", places: 1, new: "Deno.stat(path).then(" },
    Patch {
        module: "ext:deno_node/fs.ts",
        old: "Deno.lstatSync(path.toString())",
        places: 1,
        new: "Deno.statSync(path)",
    },
    // Node and Bun both give an invalid URL's error a code.
    Patch {
        module: "ext:deno_web/00_url.js",
        old: "throw new TypeError(\n      `Invalid URL: '${href}'` +\n        (maybeBase ? ` with base '${maybeBase}'` : \"\"),\n    );",
        places: 1,
        new: r#"try { $0 } catch (error) { error.code = "ERR_INVALID_URL"; throw error; }"#,
    },
    // See `runtime-js/src/snapshot/node.ts`.
    Patch {
        module: "ext:deno_node/worker_threads.ts",
        old: r#"const lazyProcess = core.createLazyLoader("node:process");"#,
        places: 1,
        new: "$0 internals.loadProcessForWorkers = lazyProcess;",
    },
    // See `ops/decompress.rs`.
    Patch {
        module: "ext:deno_node/zlib.js",
        old: "const { crc32: crc32Native } = binding;",
        places: 1,
        new: r#"$0 Object.assign(binding, core.createLazyLoader("node:/toolhost/node/decoders.ts")());"#,
    },
];

/// The source `code` of `module`, with its fixes. Fails if one no longer fits.
pub fn apply(module: &str, code: String) -> io::Result<String> {
    PATCHES.iter().filter(|patch| patch.module == module).try_fold(code, |code, Patch { old, places, new, .. }| {
        match code.matches(old).count() == *places {
            true => Ok(code.replace(old, &new.replace("$0", old))),
            false => Err(io::Error::other(format!("{module} has changed; update its entry in `snapshot/patches.rs`"))),
        }
    })
}

/// Makes each of zod's sixty locales load when it is first asked for, so that no sandbox starts with them all.
pub fn defer_locales(ours: &mut Sources) -> io::Result<()> {
    const FOLDER: &str = "node:/zod/v4/locales";
    let deferred = |line: &str| {
        let (name, file) =
            line.strip_prefix("export { default as ")?.strip_suffix("\";")?.split_once(" } from \"./")?;
        Some(format!("export const {name} = () => loadNow(\"{FOLDER}/{file}\").default();\n"))
    };
    let changed = || io::Error::other("zod's list of locales has changed; update `defer_locales`");
    let index = ours.get_mut(&format!("{FOLDER}/index.js")).ok_or_else(changed)?;
    let exports: String = index.lines().map(deferred).collect::<Option<_>>().ok_or_else(changed)?;
    *index = format!("import {{ loadNow }} from \"node:/toolhost/lazy.ts\";\n{exports}");
    Ok(())
}
