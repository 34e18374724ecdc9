// The full snapshot: the lean one, Node and the Bun layer.

import "./lean.ts";
import "./node.ts";
import "../bun/index.ts";
import "../node/fs.ts";
import "../node/require.ts";
