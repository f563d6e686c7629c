// Asks Netlify's and Vercel's own libraries what they make of a file.
// Reads [{file, requests: [{host, path, query}]}] as JSON, and prints a list of verdicts for each file.
import { readFileSync } from 'node:fs'
import { parseAllHeaders } from '@netlify/headers-parser'
import { parseAllRedirects } from '@netlify/redirect-parser'
import vercel from '@vercel/routing-utils'
import redirector from 'netlify-redirector'

async function askNetlify(file, requests) {
  const toml = file.endsWith('.toml') ? file : undefined
  const named = (name) => (file.endsWith(name) ? [file] : [])
  const options = { netlifyConfigPath: toml, minimal: false }
  const { redirects } = await parseAllRedirects({ ...options, redirectsFiles: named('_redirects') })
  const { headers } = await parseAllHeaders({ ...options, headersFiles: named('_headers') })
  // The matcher has the older names of these fields.
  const rules = redirects.map(({ from, query, ...rest }) => ({ ...rest, origin: from, params: query }))
  const matcher = rules.length ? await redirector.parseJSON(JSON.stringify(rules), {}) : { match: () => null }
  const visitor = { scheme: 'https', headers: {}, cookieValues: {}, getHeader: () => '', getCookie: () => '' }
  return requests.map((request) => {
    const found = matcher.match({ ...visitor, ...request })
    const given = headers.filter((rule) => rule.forRegExp.test(request.path)).map((rule) => rule.values)
    const rule = found && { to: found.to, status: found.status, force: found.force }
    return { rule, headers: Object.assign({}, ...given) }
  })
}

function askVercel(file, requests) {
  const { routes, error } = vercel.getTransformedRoutes(JSON.parse(readFileSync(file, 'utf8')))
  if (error) return null
  return requests.map(({ path }) => {
    const headers = {}
    let force = true
    for (const route of routes ?? []) {
      if (route.handle) force = false
      const found = route.src && !route.has && !route.missing && new RegExp(route.src).exec(path)
      if (!found) continue
      const to = (route.status && route.headers?.Location) || route.dest
      if (!to) {
        Object.assign(headers, route.headers)
        continue
      }
      const filled = to.replace(/\$(\d)/g, (_, number) => found[number] ?? '')
      return { rule: { to: filled, status: route.status ?? 200, force }, headers }
    }
    return { rule: null, headers }
  })
}

const verdicts = []
for (const { file, requests } of JSON.parse(readFileSync(0, 'utf8'))) {
  verdicts.push(await (file.endsWith('.json') ? askVercel : askNetlify)(file, requests))
}
console.log(JSON.stringify(verdicts))
