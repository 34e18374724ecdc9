// Objects, records and lists. The library lays out their fields and items; these are its templates.

import { ADDITIONAL_PROPERTY_FLAG, type ArrayFieldItemTemplateProps, type ArrayFieldTemplateProps } from "@rjsf/utils";
import { type FieldProps, type ObjectFieldTemplateProps, type RJSFSchema as Schema } from "@rjsf/utils";
import { type MouseEvent, useState } from "react";
import { flushSync } from "react-dom";
import { focusFirst, printable, uniqueId } from "../dom.ts";
import { isObject } from "../json.ts";
import { Box, Button } from "./controls.tsx";
import { asTyped, isBlank, typed } from "./draft.ts";
import { type Shape, start, tupleOf } from "./shape.ts";

/** Makes a change that adds or removes a row, and moves the focus to the field's last row or its button. */
function changeRows(event: MouseEvent, change: () => void): void {
  const field = event.currentTarget.closest(".field");
  flushSync(change);
  const rows = field?.querySelectorAll(":scope > .item > * > .items > .item");
  focusFirst(rows?.length ? rows[rows.length - 1] : (field?.querySelector(":scope > .item") ?? null));
}

interface GroupProps {
  field: FieldProps;
  shape: Shape;
  name: string;
  isNeeded: boolean;
  set(draft: unknown): void;
}

/** An object or a list. One that is optional is left out until the person sets it, so an empty one can be sent too. */
export function Group({ field, shape, name, isNeeded, set }: GroupProps) {
  const { ObjectField, ArrayField } = field.registry.fields;
  const { schema } = shape;
  if (field.formData === undefined || asTyped(field.formData)) {
    const fallback = JSON.stringify(schema.default);
    const isAdding = shape.kind === "list" && !fallback && !tupleOf(schema);
    const [label, text] = fallback ? [`Change ${name}`, "Change"] : isAdding ? [`Add to ${name}`, "Add"] : [`Set ${name}`, "Set"];
    const open = (event: MouseEvent) => changeRows(event, () => set(isAdding ? [typed("string", "")] : start(shape)));
    return (
      <div className="item unset">
        <Button icon={fallback ? "pencil" : "plus"} label={label} text={text} onClick={open} />
        {fallback && <span className="field-default">Default: {printable(fallback)}</span>}
      </div>
    );
  }
  const isRoot = field.fieldPathId.path.length === 0;
  return (
    <div className="item" role="group" aria-label={name || undefined}>
      {shape.kind === "list" ? (
        <div>
          <ArrayField {...field} name={name} schema={forLibrary(schema, field.formData)} />
        </div>
      ) : (
        <div className={isRoot ? undefined : "nested"}>
          <ObjectField {...field} schema={{ type: "object", properties: namedFields(schema), required: schema.required }} />
          <Entries field={field} schema={schema} name={name || "the input"} />
        </div>
      )}
      {!isNeeded && <Button icon="close" className="quiet leave-out" label={`Leave out ${name}`} text="Leave out" onClick={(event) => changeRows(event, () => set(undefined))} />}
    </div>
  );
}

/**
 * Converts a list's schema to the older JSON Schema draft that the library reads. `itemSchema` hides keywords that
 * would make it pick another widget.
 */
function forLibrary(schema: Schema, items: unknown[]): Schema {
  const tuple = tupleOf(schema);
  if (!tuple) return { type: "array", items: { itemSchema: schema.items ?? {} } as Schema, maxItems: schema.maxItems };
  const rest = schema.prefixItems ? schema.items : schema.additionalItems;
  return { type: "array", items: tuple, additionalItems: isObject(rest) ? rest : items.length > tuple.length ? {} : undefined };
}

/**
 * The schema's own fields. Leaves out those that the library adds for a record's entries, and one with an empty name,
 * which the library mistakes for the object.
 */
function namedFields(schema: Schema): Record<string, Schema> {
  const fields = Object.entries(schema.properties ?? {}).map(([name, field]) => [name, isObject(field) ? field : {}] as const);
  return Object.fromEntries(fields.filter(([name, field]) => name && !Object.hasOwn(field, ADDITIONAL_PROPERTY_FLAG)));
}

export function ObjectFieldTemplate({ properties }: ObjectFieldTemplateProps) {
  return <div className="fields">{properties.map(({ content }) => content)}</div>;
}

export function ArrayFieldTemplate({ items, canAdd, onAddClick, title }: ArrayFieldTemplateProps) {
  return (
    <div className="items">
      {items}
      <div className="unset">
        {canAdd && <Button icon="plus" label={`Add to ${title}`} text="Add" onClick={(event) => changeRows(event, () => onAddClick(event))} />}
        {items.length === 0 && <span className="field-default">An empty list</span>}
      </div>
    </div>
  );
}

export function ArrayFieldItemTemplate({ children, index, buttonsProps: { hasRemove, onRemoveItem } }: ArrayFieldItemTemplateProps) {
  return (
    <div className="item">
      {children}
      {hasRemove && <Button icon="close" label={`Remove item ${index + 1}`} onClick={(event) => changeRows(event, () => onRemoveItem(event))} />}
    </div>
  );
}

/**
 * A temporary key for an entry with no valid name yet: typed text that holds a unique id, a space, and the name so far.
 */
function pendingKey(text: string): string {
  return typed("string", `${uniqueId()}.${Date.now()} ${text}`);
}

/** The entries of a record, and any value that the schema does not name: it would be sent, so it has to be seen. */
function Entries({ field, schema, name }: { field: FieldProps; schema: Schema; name: string }) {
  const { formData: draft, fieldPathId, registry } = field;
  const { SchemaField } = registry.fields;
  // A row keeps its React key through renames, and so keeps the focus.
  const [rowKeys] = useState(() => new Map<string, string>());
  const named = namedFields(schema);
  const valueSchema = schema.additionalProperties ?? Object.values(schema.patternProperties ?? {})[0];
  const isRecord = Boolean(valueSchema ?? !schema.properties);
  const entries = Object.entries(draft).filter(([, value]) => value !== undefined);
  const keys = entries.filter(([key, value]) => !Object.hasOwn(named, key) && (isRecord || !isBlank(value))).map(([key]) => key);
  if (!isRecord && keys.length === 0) return Object.keys(named).length === 0 && <p className="muted">No fields to fill in.</p>;

  const replace = (changed: [string, unknown][]) => field.onChange(Object.fromEntries(changed), fieldPathId.path);
  const rename = (old: string, text: string) => {
    const key = text && !keys.includes(text) && !Object.hasOwn(named, text) ? text : pendingKey(text);
    rowKeys.set(key, rowKeys.get(old)!).delete(old);
    replace(entries.map(([known, value]) => [known === old ? key : known, value]));
  };
  for (const key of keys) if (!rowKeys.has(key)) rowKeys.set(key, uniqueId());
  // An object lists names such as "1" first, which would move a row while it is being typed in.
  const order = (key: string) => Number(rowKeys.get(key)!.replace(/\D/g, ""));

  const rows = keys.toSorted((a, b) => order(a) - order(b)).map((key, index) => {
    const pending = asTyped(key)?.text.replace(/^\S+ /, "");
    const remove = (event: MouseEvent) => changeRows(event, () => replace(entries.filter(([known]) => known !== key)));
    return (
      <div className="item entry" key={rowKeys.get(key)}>
        <div className="field">
          <Box aria-label={`Name ${index + 1} in ${name}`} aria-invalid={pending !== undefined} text={pending ?? key} placeholder="name" isCode onType={(text) => rename(key, text)} />
          {pending !== undefined && <p className="field-error">{pending ? "That name is taken" : "Enter a name"}</p>}
          {!isRecord && <p className="field-default">Not named by the schema</p>}
        </div>
        <SchemaField
          {...field}
          isEntry={isRecord}
          required={false}
          name={`Value ${index + 1} in ${name}`}
          schema={isObject(valueSchema) ? valueSchema : {}}
          formData={draft[key]}
          fieldPathId={{ $id: key, path: [...fieldPathId.path, key] }}
        />
        <Button icon="close" label={`Remove ${printable(pending ?? key) || "this entry"}`} onClick={remove} />
      </div>
    );
  });
  const add = (event: MouseEvent) => changeRows(event, () => replace([...entries, [pendingKey(""), typed("string", "")]]));
  return (
    <div className="items">
      {rows}
      {isRecord && <Button icon="plus" label={`Add to ${name}`} text="Add" onClick={add} />}
    </div>
  );
}
