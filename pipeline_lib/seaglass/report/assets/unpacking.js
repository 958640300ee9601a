// Reads what packing.py wrote.

function inflated(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

const unpackJson = (base64) => inflated(base64).json();

async function unpackEach(packed, unpack) {
  const entries = Object.entries(packed).map(async ([name, item]) => [name, await unpack(item)]);
  return Object.fromEntries(await Promise.all(entries));
}

async function unpackColumn({ kind, bytes, names }) {
  const numbers = new globalThis[`${kind}Array`](await inflated(bytes).arrayBuffer());
  return { numbers, names: names && (await unpackJson(names)) };
}

// A table sorted by sheet becomes a function from a sheet's number to its rows.
async function unpackTable(packed) {
  const columns = await unpackEach(packed, unpackColumn);
  const [entries, sheets] = [Object.entries(columns), columns.sheet.numbers];
  const starts = new Map();
  for (let i = sheets.length - 1; i >= 0; i--) starts.set(sheets[i], i);
  return (sheet) => {
    const rows = [];
    for (let i = starts.get(sheet); sheets[i] === sheet; i++) {
      const row = {};
      for (const [name, { numbers, names }] of entries) row[name] = names ? names[numbers[i]] : numbers[i];
      rows.push(row);
    }
    return rows;
  };
}
