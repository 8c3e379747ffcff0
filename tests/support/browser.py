"""What a person does on a page of Playwright's."""


def follow(page, link):
    with page.expect_navigation():
        page.get_by_role("link", name=link, exact=True).first.click()


def press(page, button):
    """`page` can also be a part of one."""
    with getattr(page, "page", page).expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def search(page, text):
    page.get_by_label("Job id").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def log_in(page, token):
    page.get_by_label("Token").fill(token)
    press(page, "Log in with a token")


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]
