// One field of a form: its name, its control and its error message. Objects and lists use the library's own fields.
//
// This replaces the library's field, which would put a zero, a null or a default where the person entered nothing.

import type { FieldProps } from "@rjsf/utils";
import { type ReactNode, useId, useLayoutEffect, useRef, useState } from "react";
import { printable } from "../dom.ts";
import { isObject, print } from "../json.ts";
import { Box, Chooser, type ControlProps } from "./controls.tsx";
import { asTyped, fromDraft, isBlank, read, typed } from "./draft.ts";
import { Group } from "./groups.tsx";
import { carry, constants, describe, fits, isBox, label, optionNames, type Shape, shapeOf, start } from "./shape.ts";
import { findings } from "./validator.ts";

/** A schema may require itself. Deeper than this, a group opens only when asked to. */
const MAX_OPEN_DEPTH = 4;

export function Field(props: FieldProps) {
  const { formData: draft, fieldPathId, registry } = props;
  const { path } = fieldPathId;
  const set = (changed: unknown) => props.onChange(changed, path);
  // An item of a list or a record cannot be left out; it can only be removed.
  const isItem = typeof path.at(-1) === "number" || props.isEntry === true;
  const isNeeded = isItem || path.length === 0 || props.required === true;
  const name = printable(typeof path.at(-1) === "number" ? `${path.findLast((key) => typeof key === "string")} ${Number(path.at(-1)) + 1}` : props.name);

  const declared = shapeOf(props.schema.itemSchema ?? props.schema, draft, registry.schemaUtils);
  const [picked, setPicked] = useState<number>();
  const option = declared.kind === "union" ? optionFor(declared.options, picked, props) : -1;
  const own = declared.kind === "union" ? declared.options[option] : declared;
  // A value of another type, from the JSON view or an old call, is shown as JSON rather than changed.
  const shape: Shape = fits(own, draft) ? own : { kind: "json", schema: own.schema };

  const lastKind = useRef(own.kind);
  useLayoutEffect(() => {
    const [hasNewType, box] = [lastKind.current !== own.kind, asTyped(draft)];
    lastKind.current = own.kind;
    if (shape !== own && (hasNewType || (box && (box.kind !== "json" || read(box) === undefined)))) return set(carry(draft, own));
    const first = isNeeded && isBlank(draft) && path.length <= MAX_OPEN_DEPTH ? start(own) : undefined;
    if (!isBlank(first) || (isItem && draft === undefined)) set(first ?? typed("string", ""));
  });

  const pick = (index: number) => {
    if (declared.kind !== "union") return;
    setPicked(index);
    set(switched(draft, own, declared.options[index]));
  };
  const [id, helpId] = [useId(), useId()];
  const help = declared.schema.description ?? own.schema.description ?? declared.schema.title;
  const errorMessage = errorMessageFor(shape, props, isItem);
  const aria = { id, "aria-label": name, "aria-describedby": helpId, "aria-required": isNeeded, "aria-invalid": errorMessage !== undefined };
  const fallback = "default" in declared.schema ? declared.schema.default : own.schema.default;

  let control: ReactNode;
  if (isBox(shape)) control = <TypedBox {...aria} kind={shape.kind} draft={draft} fallback={fallback} set={set} />;
  else if (shape.kind === "choice") control = <Choice {...aria} values={shape.values} titles={shape.titles ?? []} draft={draft} fallback={fallback} isNeeded={isNeeded} isOption={option >= 0} set={set} />;
  else control = <Group field={props} shape={shape} name={name} isNeeded={isNeeded} set={set} />;

  return (
    <div className="field">
      {path.length > 0 && !isItem && (
        <div className="field-head">
          <label htmlFor={id}>{name}</label>
          <span className="field-type">{printable(option < 0 ? describe(shape) : "")}</span>
          {isNeeded && <span className="field-required">required</span>}
        </div>
      )}
      <p className="field-help" id={helpId}>
        {path.length > 0 && !isItem && printable(label(help))}
      </p>
      {declared.kind === "union" && <Chooser aria-label={`Type of ${name || "the input"}`} names={optionNames(declared.options)} chosen={option} onChoose={pick} />}
      {control}
      {errorMessage && <p className={`field-error ${asTyped(draft)?.kind === "secret" ? "urgent" : ""}`}>{printable(errorMessage)}</p>}
    </div>
  );
}

/** The option of a union that the person picked, or else the one that the draft is closest to. */
function optionFor(options: Shape[], picked: number | undefined, { formData: draft, registry }: FieldProps): number {
  const isPossible = (option?: Shape) =>
    option !== undefined &&
    fits(option, draft) &&
    constants(option).every(([name, value]) => !isObject(draft) || isBlank(draft[name]) || draft[name] === value);
  if (picked !== undefined && isPossible(options[picked])) return picked;
  const possible = options.filter(isPossible);
  // An option with a single value would enter that value unasked.
  if (isBlank(draft)) return Math.max(0, options.findIndex((option) => option.kind !== "choice" || option.values.length > 1));
  const closest = isObject(draft) ? registry.schemaUtils.getClosestMatchingOption(fromDraft(draft), possible.map(({ schema }) => schema), 0) : 0;
  return Math.max(0, options.indexOf(possible[closest]));
}

/** The draft after another option of a union is picked. Fields that both options have keep what was typed. */
function switched(draft: unknown, from: Shape, to: Shape): unknown {
  if (isBox(from) && isBox(to)) return carry(draft, to);
  if (to.kind !== "object" || !isObject(draft)) return start(to);
  const fixed = new Set([...constants(from), ...constants(to)].map(([name]) => name));
  return Object.fromEntries(Object.entries(draft).filter(([name]) => !fixed.has(name) && Object.hasOwn(to.schema.properties ?? {}, name)));
}

function errorMessageFor(shape: Shape, { formData: draft, required, registry }: FieldProps, isItem: boolean): string | undefined {
  const box = asTyped(draft);
  if (box?.kind === "secret") return "This held a secret, which is not stored. Enter it again.";
  if (isBlank(draft) && isItem) return "Enter a value, or remove this item";
  if (!isBlank(draft) && box && read(box) === undefined) return box.kind === "number" ? "Enter a number, such as 1000 or 2.5" : "Enter JSON";
  if (!registry.formContext.checksSchema || shape.kind === "object") return undefined;
  if (isBlank(draft)) return required ? "This is required" : undefined;
  const finding = findings(shape.schema, draft, registry.rootSchema).at(-1);
  return finding?.keyword === "type" ? `Expected ${describe(shape)}` : finding?.error;
}

interface ValueProps extends ControlProps {
  draft: unknown;
  /** The schema's default. */
  fallback: unknown;
  set(draft: unknown): void;
}

function TypedBox({ kind, draft, fallback, set, ...aria }: ValueProps & { kind: "string" | "number" | "json" }) {
  const text = asTyped(draft)?.text ?? (kind === "string" ? label(draft) : print(fromDraft(draft)));
  const hint = draft === "" ? "An empty string" : kind === "string" ? label(fallback) : (JSON.stringify(fallback) ?? "");
  return <Box {...aria} text={text} placeholder={hint} isCode={kind !== "string"} onType={(changed) => set(typed(kind, changed))} />;
}

interface ChoiceProps extends ValueProps {
  values: unknown[];
  titles: (string | undefined)[];
  isNeeded: boolean;
  /** It is one option of a union. */
  isOption: boolean;
}

function Choice({ values, titles, draft, fallback, isNeeded, isOption, set, ...aria }: ChoiceProps) {
  // The option has only one value, so there is nothing left to choose.
  if (isOption && values.length === 1) return null;
  const indexOf = (list: unknown[], wanted: unknown) => list.findIndex((value) => print(value) === print(wanted));
  const hasDefault = !isNeeded && indexOf(values, fallback) >= 0;
  const offered = isNeeded || hasDefault ? values : [undefined, ...values];
  const chosen = indexOf(offered, isBlank(draft) ? (hasDefault ? fallback : undefined) : draft);
  // Quotes tell "1" from 1, and "null" from null, where both are offered.
  const isAmbiguous = new Set(values.map(label)).size < values.length;
  const plainName = (value: unknown) => (isAmbiguous || value === "" ? JSON.stringify(value) : label(value));
  const names = offered.map((value) => (value === undefined ? "not set" : label(titles[values.indexOf(value)] ?? plainName(value))));
  return <Chooser {...aria} names={names} chosen={chosen} onChoose={(index) => set(offered[index])} />;
}
