// sort and toSorted, which give Node's order also for a comparator such as `a > b ? 1 : -1`.
//
// The standard leaves that open. Node only ever asks whether a later item goes before an earlier one.
({ nativeSort }) => {
  function sort(array, compare) {
    if (typeof compare !== "function") return nativeSort.call(array, compare);
    const items = Array.prototype.map.call(array, (value, at) =>
      value === undefined ? value : { value, at },
    );
    nativeSort.call(items, (a, b) => {
      if (a.at > b.at) return compare(a.value, b.value) < 0 ? -1 : 1;
      return compare(b.value, a.value) < 0 ? 1 : -1;
    });
    for (let i = 0; i < items.length; i++) {
      if (i in items) array[i] = items[i]?.value;
      else delete array[i];
    }
    return array;
  }

  return { sort, toSorted: (array, compare) => sort(Array.from(array), compare) };
};
