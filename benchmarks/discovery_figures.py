def figures(lines):
    return ""
