// The form's text boxes, choosers and buttons, in the console's style.

import { type KeyboardEvent, type MouseEvent, useId } from "react";
import { printable } from "../dom.ts";
import { type IconName, PATHS } from "../icons.ts";

/** Longer lists, or longer names, go in a menu. */
const MAX_SEGMENTS = 4;
const MAX_SEGMENT_CHARS = 10;

function submitOnEnter(event: KeyboardEvent<HTMLTextAreaElement>): void {
  if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || event.nativeEvent.isComposing) return;
  event.preventDefault();
  event.currentTarget.form?.requestSubmit();
}

export interface ControlProps {
  id?: string;
  "aria-label": string;
  "aria-describedby"?: string;
  "aria-required"?: boolean;
  "aria-invalid"?: boolean;
}

/** A text area, so that line breaks survive. Enter submits, as in any other field. */
export function Box(props: ControlProps & { text: string; placeholder: string; isCode: boolean; onType(text: string): void }) {
  const { text, isCode, onType, ...others } = props;
  return (
    <textarea
      {...others}
      className={isCode ? "input mono" : "input"}
      rows={1}
      spellCheck={false}
      value={text}
      // Not `onChange`, which React skips when a script, such as a password manager's, has set the value.
      onInput={(event) => onType(event.currentTarget.value)}
      onKeyDown={submitOnEnter}
    />
  );
}

/** `chosen` is an index into `names`, or -1. */
export function Chooser({ names, chosen, onChoose, ...others }: ControlProps & { names: string[]; chosen: number; onChoose(index: number): void }) {
  const group = useId();
  if (names.length > MAX_SEGMENTS || names.some((name) => name.length > MAX_SEGMENT_CHARS)) {
    return (
      <select {...others} className="input" value={chosen} onChange={(event) => onChoose(Number(event.target.value))}>
        {chosen < 0 && <option value={-1} />}
        {names.map((name, index) => (
          <option key={index} value={index}>
            {printable(name)}
          </option>
        ))}
      </select>
    );
  }
  return (
    <div {...others} className="segments" role="radiogroup">
      {names.map((name, index) => (
        <label key={index}>
          <input type="radio" name={group} checked={index === chosen} onChange={() => onChoose(index)} />
          {printable(name)}
        </label>
      ))}
    </div>
  );
}

interface ButtonProps {
  icon: IconName;
  label: string;
  /** Without it, only the icon shows. */
  text?: string;
  className?: string;
  onClick(event: MouseEvent): void;
}

export function Button({ icon, label, text, className = text ? "add" : "quiet square", onClick }: ButtonProps) {
  return (
    <button type="button" className={`button ${className}`} aria-label={label} title={label} onClick={onClick}>
      <svg className="icon" viewBox="0 0 16 16" aria-hidden="true">
        <path d={PATHS[icon]} />
      </svg>
      {text}
    </button>
  );
}
