// Fixes `node:sqlite`, whose own iterators mistake an error for the end of the rows.
//
// The native classes are changed while the snapshot is made, so every way of loading the module gets them.

import { SQLTagStore, StatementSync } from "ext:core/ops";

function* each<Row>(rows: Row[]): Generator<Row> {
  yield* rows;
}

for (const { prototype } of [StatementSync, SQLTagStore]) {
  prototype.iterate = function iterate(...values) {
    return each(this.all(...values));
  };
}
