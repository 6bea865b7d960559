// Where the page is, and under whose name.

/** The page is served at the app's root, which may be under a prefix that only a proxy knows. */
export const ROOT = location.origin + location.pathname.replace(/\/?$/, "/")
export const NAME = document.title
export const LOGO = document.querySelector("link[rel=icon]").href
export const IS_FRAMED = parent !== window

/** Those of `parameters` that are empty are left out. */
export function withQuery(path, parameters) {
	const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)))
	return query ? `${path}${path.includes("?") ? "&" : "?"}${query}` : path
}

/** A path, of the API or of the page's own addresses. */
export const pathOf = (collection, id) => `${collection}/${encodeURIComponent(id)}`
