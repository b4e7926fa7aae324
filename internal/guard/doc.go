// Package guard recognises proprietary source, credentials and the operator's
// markers inside a request.
//
// Source is recognised by winnowing (Schleimer, Wilkerson and Aiken, 2003).
// A text is reduced to its letters, every run of 48 letters gets a rank, and of
// every 32 consecutive runs the least is hashed into a fingerprint. Two texts
// that share 79 letters therefore share a fingerprint, and two that share 150
// share a run of them that covers 88, which is a match. An index is the set of
// a repo's fingerprints.
//
// A scan goes through these steps, a file each:
//
//   - strings.go finds the strings of a JSON text, joins those that sit under
//     the same keys, and cuts the result into blocks. A block that was clean
//     before (memory.go) goes no further.
//   - credentials.go and markers.go search the block's text.
//   - letters.go reduces the text to letters, and lines.go derives further
//     readings of it: without line prefixes, and as either side of a diff.
//   - winnow.go fingerprints each reading, and match.go looks the fingerprints
//     up in the table of all indexes (table.go).
//   - If the text holds JSON, its strings go through the same steps.
package guard
