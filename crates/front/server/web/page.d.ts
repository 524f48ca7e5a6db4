// What the page's own modules pass to each other.

type Child = Node | string | number | null | undefined | false | Child[];

interface Route {
  binary: string;
  view: string;
  parts: string[];
  query: URLSearchParams;
}

/** The file that the page is about. An archive has no program, and `plain` says why. */
interface Subject {
  id: string;
  name: string;
  sha256: string;
  program: Opened | null;
  plain?: { format: string; size: number; why: string };
}

/** `ready` says that any event may have been missed. */
interface News {
  event: "ready" | "binary" | "change" | "run";
  binary?: string;
  run?: string;
}

/** It lives for as long as the route has the same binary and view. */
interface View {
  element: HTMLElement;
  show(route: Route): void;
  hear?(news: News): void;
  keys?: Record<string, () => void>;
}

/** `signal` is aborted when the view is left. */
type ViewMaker = (subject: Subject, signal: AbortSignal) => View;

interface Field {
  name: string;
  label: string;
  value?: string;
  placeholder?: string;
  rows?: number;
  options?: string[];
  /** Enter starts a line in it, and Ctrl+Enter submits. */
  isSource?: boolean;
  isHidden?: boolean;
  isNumber?: boolean;
  isSecret?: boolean;
  suggest?: (text: string) => Promise<string[]>;
}
