def explain_parse_error(message, parser, settings, args):
    return message
